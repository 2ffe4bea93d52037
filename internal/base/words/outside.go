package words

// What hooks and `parley send` say.
var (
	AboutOutside = Phrase{"About a message from %s:", "关于来自 %s 的消息："}
	PostCut      = Phrase{"That is only the start. The file has all of it.", "以上只是开头，完整内容见文件。"}
)
