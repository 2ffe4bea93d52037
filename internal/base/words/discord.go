package words

// What only Discord needs said.
var (
	DiscordWithheld = Phrase{
		"Discord did not show me that message's text. Mention me by my own name instead of my role, or ask the operator to turn on the Message Content intent.",
		"Discord 没有把这条消息的内容发给我。请直接 @ 我而不是我的身份组，或请管理员开启 Message Content 权限。"}
	DiscordNotAdmitted = Phrase{
		"You may not use me here yet. Send me a direct message to ask for access.",
		"你还不能在这里使用我。请私信我申请使用。"}
	DiscordArguments = Phrase{"What follows the command, if anything", "命令后面的内容（可选）"}
)
