package words

// What stands in an answer for a link to a file that is not sent. Each takes the link's label.
var (
	LinkMissing  = Phrase{"%s (not sent: there is no such file in this conversation)", "%s（未发送：本对话中没有这个文件）"}
	LinkRefused  = Phrase{"%s (not sent: sending files is not allowed here, or needs approval)", "%s（未发送：此处不允许发送文件，或需要先批准）"}
	LinkUnusable = Phrase{"%s (not sent: the file is empty, unreadable or over %s)", "%s（未发送：文件为空、无法读取或超过 %s）"}
	LinkTooMany  = Phrase{"%s (not sent: one answer brings at most %d files)", "%s（未发送：每条回答最多附带 %d 个文件）"}
)
