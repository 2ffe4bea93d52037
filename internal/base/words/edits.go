package words

// EditedCommand answers a message that was edited into a command.
var EditedCommand = Phrase{"Editing a message does not run a command. Send it as a new message.", "编辑消息不会执行命令，请重新发送一条新消息。"}
