package words

// What the Feishu connector calls things that it may fail to read.
var (
	TheCard           = Phrase{"the card", "这张卡片"}
	ForwardedMessages = Phrase{"the forwarded messages", "转发的消息"}
)
