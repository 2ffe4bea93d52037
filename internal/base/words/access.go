package words

// What someone may no longer do, and owners' oversight.
var (
	AssistantGone = Phrase{"I cannot answer here: the assistant %s is not in `agent.json`. An owner must put it back or name another.", "暂时无法回答：`agent.json` 中没有助手 %s。请管理员恢复它，或改用其他助手。"}
	GroupNotes    = Phrase{"These notes are the whole group's. Only an owner can delete several at once; `/memory delete ID` deletes one.", "这些记忆属于整个群，只有管理员可以批量删除；`/memory delete ID` 可删除一条。"}
	JobLeftChat   = Phrase{"I paused your schedule %s, since you are no longer in its group.", "你已不在该群中，定时任务 %s 已暂停。"}
	JobUnverified = Phrase{"I paused your schedule %s, since I cannot check that you are still in its group: %s\n\n`/schedules resume %s` starts it again.", "无法确认你是否仍在该群中，定时任务 %s 已暂停：%s\n\n发送 `/schedules resume %s` 可恢复。"}
	OthersJobs    = Phrase{"Other people's, which you can pause or remove:", "其他人的定时任务（可暂停或删除）："}
	OthersJob     = Phrase{"%s, by %s in %s", "%s，由 %s 创建于 %s"}
	MoreJobs      = Phrase{"And %d more; `parley schedules list` shows all.", "另有 %d 个；`parley schedules list` 可查看全部。"}
)
