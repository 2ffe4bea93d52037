package words

// Feishu consent.
var (
	ConsentAsked    = Phrase{"I need your consent to work in Feishu as you. I have sent you a card in our private chat, and will carry on once you agree.", "我需要你的授权才能以你的身份访问飞书。已在私聊中发送授权卡片，授权后我会自动继续。"}
	ConsentCard     = Phrase{"To do what you asked, I need to act as you with these permissions: %s\n\n[Authorise](%s) with your own account. `/auth revoke` takes it back.", "为了完成你的请求，我需要以你的身份使用以下权限：%s\n\n请用你本人的账号[授权](%s)。可随时用 `/auth revoke` 撤销。"}
	ConsentReplaces = Phrase{"This replaces my earlier card, which no longer works.", "此卡片取代之前的卡片，旧卡片已失效。"}
	Authorise       = Phrase{"Authorise", "授权"}
	ConsentGiven    = Phrase{"[I have now given my consent in Feishu. Carry on with this request of mine:]", "[我已完成飞书授权。请继续处理我的这个请求：]"}
	ConsentFailed   = Phrase{"The authorisation did not go through: %s. Ask me again to get a new link.", "授权未完成：%s。请重新发起请求以获取新的链接。"}
	ConsentByOther  = Phrase{"another account agreed in your place, so the grant was thrown away", "完成授权的是另一个账号，该授权已被丢弃"}
	ConsentNotYours = Phrase{"You agreed to an authorisation link that was meant for someone else. I threw the grant away, and nothing was done in your name.", "你同意了一个发给其他人的授权链接。该授权已被丢弃，未以你的身份执行任何操作。"}
	ConsentPage     = Phrase{"Authorised. You can close this page; your request is carrying on in the chat.", "授权成功。可以关闭此页面，你的请求将在对话中继续。"}
	AppLacksScope   = Phrase{"The Feishu app %s lacks a user scope that someone needed: %s. Enable it under Permissions & Scopes in the developer console, and publish a new version.", "飞书应用 %s 缺少所需的用户权限：%s。请在开发者后台的权限管理中开通并发布新版本。"}
	AuthElsewhere   = Phrase{"Feishu authorisations are shown and revoked in Feishu.", "请在飞书中查看或撤销飞书授权。"}
	AuthNone        = Phrase{"You have not authorised me. I will ask when I need to.", "你尚未授权。需要时我会向你申请。"}
	AuthShown       = Phrase{"I may act as you with: %s\n\n`/auth revoke` ends that.", "我可以以你的身份使用：%s\n\n发送 `/auth revoke` 可撤销。"}
	AuthRevoked     = Phrase{"I have deleted your authorisation.", "已删除你的授权。"}
	HelpAuth        = Phrase{"Show or revoke your Feishu authorisation", "查看或撤销飞书授权"}
)

// Memory and schedules.
var (
	NoNotes       = Phrase{"There are no notes here.", "这里没有记忆。"}
	NotesHint     = Phrase{"`/memory WORDS` searches, and `/memory delete ID` deletes.", "`/memory 关键词` 可搜索，`/memory delete ID` 可删除。"}
	Deleted       = Phrase{"Deleted %d.", "已删除 %d 条。"}
	HelpMemory    = Phrase{"List or delete what I remember", "查看或删除记忆"}
	NoJobs        = Phrase{"You have no schedules here.", "你在这里没有定时任务。"}
	JobsHint      = Phrase{"`/schedules pause ID`, `resume ID` or `remove ID` changes one.", "可用 `/schedules pause ID`、`resume ID` 或 `remove ID` 进行修改。"}
	NoSuchJob     = Phrase{"You have no schedule %s here.", "你在这里没有定时任务 %s。"}
	JobRemoved    = Phrase{"Removed %s.", "已删除 %s。"}
	JobReminder   = Phrase{"%s: reminder %s, %s", "%s：提醒 %s，%s"}
	JobPrompt     = Phrase{"%s: prompt %s, %s", "%s：任务 %s，%s"}
	JobOnce       = Phrase{"once", "仅一次"}
	JobEvery      = Phrase{"every %v", "每隔 %v"}
	JobNext       = Phrase{"%s, next %s", "%s，下次 %s"}
	JobIsPaused   = Phrase{"%s, paused", "%s，已暂停"}
	Weekdays      = Phrase{"Sun Mon Tue Wed Thu Fri Sat", "周日 周一 周二 周三 周四 周五 周六"}
	JobPaused     = Phrase{"I paused your schedule %s (failures in a row: %d). The last was: %s\n\n`/schedules resume %s` starts it again.", "你的定时任务 %s 连续失败 %d 次，已暂停。最后一次的原因：%s\n\n发送 `/schedules resume %s` 可恢复。"}
	JobForbidden  = Phrase{"I paused your schedule %s, since you may no longer have schedules there.", "你已无权在该对话中使用定时任务，%s 已暂停。"}
	JobLate       = Phrase{"(This was due at %s, while the server was down.)", "（原定于 %s，当时服务器未运行。）"}
	HelpSchedules = Phrase{"List or change your schedules", "查看或修改定时任务"}
	ZoneShown     = Phrase{"Your time zone is %s, where it is now %s. `/timezone Europe/Berlin` changes it; schedules keep the zone they were made in.", "你的时区是 %s，当前时间 %s。发送 `/timezone Asia/Shanghai` 可修改；已有的定时任务保持原时区。"}
	ZoneUnknown   = Phrase{"%s is not a time zone. Use a name such as `Europe/Berlin` or `Asia/Shanghai`.", "%s 不是有效的时区。请使用类似 `Asia/Shanghai` 的名称。"}
	HelpTimezone  = Phrase{"Show or set your time zone", "查看或设置时区"}
)
