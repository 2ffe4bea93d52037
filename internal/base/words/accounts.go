package words

// People's own accounts on MCP servers.
var (
	HelpConnect = Phrase{"List, connect or remove your own accounts", "查看、连接或移除你自己的账号"}

	AccountAsked           = Phrase{"I need your own %s account for that. I have sent you a link in our private chat, and will carry on once you agree.", "这需要使用你自己的 %s 账号。已在私聊中发送链接，授权后我会自动继续。"}
	AccountUnreached       = Phrase{"If none comes, send me %s there.", "如果没有收到，请在私聊中发送 %s。"}
	AccountLink            = Phrase{"[Connect your %[1]s account](%[2]s), so that I can act there as you. The link is for you alone, and lasts ten minutes.", "请[连接你的 %[1]s 账号](%[2]s)，以便我以你的身份操作。此链接仅供你本人使用，十分钟内有效。"}
	AccountCarryOn         = Phrase{"I will carry on in this conversation once you agree.", "授权后我会在此对话中继续。"}
	AccountGiven           = Phrase{"[I have now connected my %s account. Carry on with this request of mine:]", "[我已连接 %s 账号。请继续处理我的这个请求：]"}
	AccountConnected       = Phrase{"Your %s account is connected.", "你的 %s 账号已连接。"}
	AccountConnectedPage   = Phrase{"Your %s account is connected. You can close this page.", "你的 %s 账号已连接。可以关闭此页面。"}
	ConsentInOthersBrowser = Phrase{"Nothing was connected: this browser is signed in to the console as someone else, not as the one who asked for the link. " +
		"If you asked for it yourself, it still works: open the link that Parley sent you in a private window, or first join your two identities under Chat accounts in the console. " +
		"If another person sent it to you, stop here, since it would give them your account.",
		"未连接任何账号：此浏览器登录控制台的身份与请求链接的人不同。" +
			"如果链接是你自己请求的，它仍然有效：请在无痕窗口中打开 Parley 发给你的链接，或先在控制台的“聊天账号”页面关联两个身份。" +
			"如果链接是别人发给你的，请勿继续，否则对方将获得你的账号。"}

	AccountNeedsValues = Phrase{"%s needs your own %s. %s Never send it in a chat.", "%s 需要你自己的 %s。%s请勿在聊天中发送。"}
	ValuesInConsole    = Phrase{"Set it on the console's Accounts page, %s, and ask me again.", "请在控制台的“账号”页面（%s）中设置，然后重新发起请求。"}
	ValuesByOperator   = Phrase{"The console is switched off, so ask the owner to run `parley secret set`.", "控制台未开启，请让管理员运行 `parley secret set`。"}
	ValuesNotInChat    = Phrase{"I take no values in a chat, and have set none. If that was a key, replace it with a new one. `/connect` lists your accounts.", "我不在聊天中接收任何值，也未作设置。如果刚才发送的是密钥，请更换。发送 `/connect` 可查看你的账号。"}

	NoAccounts     = Phrase{"No server here uses an account of your own.", "这里没有需要你自己账号的服务器。"}
	NoSuchAccount  = Phrase{"No server of that name uses an account of your own. `/connect` lists them.", "没有使用你自己账号的同名服务器。发送 `/connect` 可查看列表。"}
	AccountReady   = Phrase{"- %s: connected", "- %s：已连接"}
	AccountUnready = Phrase{"- %s: not connected", "- %s：未连接"}
	AccountLacks   = Phrase{"- %s: needs %s", "- %s：需要 %s"}
	AccountsHint   = Phrase{"`/connect NAME` connects one, and `/connect remove NAME` removes it.", "`/connect 名称` 可连接，`/connect remove 名称` 可移除。"}
	AccountRemoved = Phrase{"I have deleted what I held of your %s account.", "已删除我保存的你的 %s 账号信息。"}
	AnsweredApart  = Phrase{"I have answered in our private chat. If nothing comes, write to me there.", "已在私聊中回复。如果没有收到，请直接私聊我。"}
)
