package words

// EditedCommand answers a message that was edited into a command.
var EditedCommand = Phrase{"Editing a message does not run a command. Send it as a new message.", "编辑消息不会执行命令，请重新发送一条新消息。"}

// EditedGone answers an edit of a message that was taken back or put away.
var EditedGone = Phrase{"The message that you edited is not part of this conversation now. Send it as a new message to get an answer.", "你编辑的消息已不在当前对话中。如需回答，请重新发送一条新消息。"}
