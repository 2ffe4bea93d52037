package words

// Joining a chat account to a sign-on.
var (
	JoinHow     = Phrase{"Sign in to the console, open Chat accounts, and send me the line that it shows.", "请登录控制台，打开“聊天账号”，再把页面上显示的那一行发给我。"}
	JoinPrivate = Phrase{"`/join` works only in a private chat with me. A code that was sent here no longer works; get a new one in the console.", "`/join` 只能在与我的私聊中使用。发到这里的验证码已失效，请在控制台重新获取。"}
	JoinNoCode  = Phrase{"That code is wrong, used or expired. Get a new one in the console, under Chat accounts.", "验证码有误、已被使用或已过期。请在控制台的“聊天账号”中重新获取。"}
	JoinTaken   = Phrase{"This chat account is already joined to another sign-on.", "此聊天账号已关联到另一个登录账号。"}
	JoinUnsure  = Phrase{"That code belongs to %s, who would get your conversations, notes and connected accounts. Only if that is you, send %s", "该验证码属于 %s，关联后对方将获得你的对话、记忆和已连接的账号。仅当那是你本人时，请发送 %s"}
	JoinAsked   = Phrase{"Now confirm it in the console, where you are signed in as %s.", "请回到控制台确认，你在那里的登录账号是 %s。"}
	Joined      = Phrase{"This chat is now joined to your sign-on, %s.", "此聊天已关联到你的登录账号 %s。"}
)
