package words

// Second thoughts.
var (
	HelpRetry  = Phrase{"Answer my last message again", "重新回答上一条消息"}
	HelpUndo   = Phrase{"Take back the last exchange", "撤回上一轮对话"}
	HelpResume = Phrase{"Return to a conversation that /new put away", "回到被 /new 收起的对话"}

	Undone         = Phrase{"Took back %s and its answer.", "已撤回 %s 及其回答。"}
	AlreadyRan     = Phrase{"These tools had already run, and what they did stays: %s.", "以下工具已经执行，其结果不会撤销：%s。"}
	NothingToUndo  = Phrase{"There is no earlier message here to go back to. Those that were summarised or put away do not count.", "这里没有可以回退的消息（已被总结或收起的消息不算在内）。"}
	NotYourMessage = Phrase{"The last message is someone else's. Only they or an owner may do that.", "上一条消息是别人发的，只有其本人或所有者可以这样做。"}
	OnlyTheyRetry  = Phrase{"That message can be answered again only if its sender asks.", "这条消息只能由发送者本人要求重新回答。"}

	NothingShelved = Phrase{"Nothing has been put away here with /new.", "这里还没有被 /new 收起的对话。"}
	Shelved        = Phrase{"These were put away. Return to one with `/resume NUMBER`.", "以下对话已被收起，发送 `/resume 编号` 可回到其中一个。"}
	Resumed        = Phrase{"We are back in the conversation that ended with %s.", "已回到以 %s 结束的对话。"}
	NotYourShelf   = Phrase{"Only whoever put that conversation away, or an owner, may return to it.", "只有收起该对话的人或所有者可以回到它。"}
)

// Tasks.
var (
	HelpTasks       = Phrase{"List or stop delegated tasks", "查看或停止委派的任务"}
	ItsTasksStopped = Phrase{"Its background tasks have been stopped.", "其后台任务已停止。"}
	TaskAsks        = Phrase{"The background task %s asks this. Your next message answers it, and `/deny %s` declines.", "后台任务 %s 提出以下问题。你的下一条消息将作为回答；发送 `/deny %s` 可拒绝。"}
	TaskUnreported  = Phrase{"The background task %s has ended, perhaps unfinished, and I cannot report on it now.", "后台任务 %s 已结束（可能未完成），现在无法汇报其结果。"}
	TaskFinished    = Phrase{"The background task %s has finished.", "后台任务 %s 已完成。"}
	TaskUnfinished  = Phrase{"The delegated task is unfinished.", "委派的任务尚未完成。"}
	HelperSaid      = Phrase{"This is the task's own answer, which I have not read:", "以下是任务的原始结果，我尚未查看："}
	NoTasks         = Phrase{"No task is running.", "当前没有正在运行的任务。"}
	NoSuchTask      = Phrase{"No task of yours here matches %s. /tasks lists them.", "这里没有与 %s 匹配的任务。发送 /tasks 可查看列表。"}
	TasksRunning    = Phrase{"These tasks are running. Stop one with `/tasks stop ID`, or `/tasks stop all`.\n\n%s", "以下任务正在运行。发送 `/tasks stop ID` 或 `/tasks stop all` 可停止。\n\n%s"}
	TasksStopped    = Phrase{"Stopped:\n\n%s", "已停止：\n\n%s"}
)
