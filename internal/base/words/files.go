package words

// Why a file cannot be read. Each completes [Unreadable].
var (
	FileKindUnread = Phrase{"it is not a document, a picture or text in a known encoding, so only tools can look into it", "它不是文档、图片或已知编码的文本，只能由工具处理"}
	FileDamaged    = Phrase{"the file is damaged or incomplete", "文件已损坏或不完整"}
	FileOldOffice  = Phrase{"it has a password or is in an old Office format; save it as .docx, .xlsx or .pptx with no password", "文件有密码或是旧版 Office 格式，请另存为无密码的 .docx、.xlsx 或 .pptx"}
	FileOtherSuite = Phrase{"its format is not supported; save it as .docx, .xlsx, .pptx or PDF", "不支持这种格式，请另存为 .docx、.xlsx、.pptx 或 PDF"}
	FileTooComplex = Phrase{"it is too large or too deeply nested when unpacked; send a part of it", "解包后过大或嵌套过深，请只发送其中一部分"}
	FileTooSlow    = Phrase{"reading it took too long; send a part of it", "读取超时，请只发送其中一部分"}
	PictureFormat  = Phrase{"pictures in the %s format are not supported; send it as JPEG or PNG", "不支持 %s 格式的图片，请以 JPEG 或 PNG 格式发送"}
	PictureUnknown = Phrase{"it is not a picture in a format that models take", "不是模型支持的图片格式"}
	PictureTooBig  = Phrase{"the picture has over %d megapixels; send a smaller one", "图片超过 %d 百万像素，请发送较小的图片"}
	TextCut        = Phrase{"its text is over the limit of %s, and the rest is left out", "文字超过 %s 的上限，其余部分未读取"}
)
