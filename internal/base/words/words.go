// Package words holds what Parley itself says in a conversation, in English
// and Simplified Chinese. Phrases are Markdown. It does no I/O.
package words

import (
	"fmt"
	"strings"
)

// A Phrase is a format string in each language.
type Phrase struct{ EN, ZH string }

// In formats the phrase in a language, given as a tag such as "zh-hans".
func (p Phrase) In(language string, args ...any) string {
	format := p.EN
	if strings.HasPrefix(strings.ToLower(language), "zh") {
		format = p.ZH
	}
	return fmt.Sprintf(format, args...)
}

// Admission.
var (
	PairingCode = Phrase{
		"This assistant is private. To be let in, give its owner the pairing code `%[1]s` (it lasts an hour). They run:\n\n`parley pair approve %[1]s`\n\nYour id is `%[2]s`.",
		"这是一个私有助手。请把配对码 `%[1]s`（一小时内有效）交给管理员，由其运行：\n\n`parley pair approve %[1]s`\n\n你的 ID 是 `%[2]s`。"}
	PairingRequest = Phrase{"%s (%s) asks to use this assistant. Answer with `/pair %[3]s` or `/pair %[3]s deny`.", "%s（%s）请求使用本助手。请回复 `/pair %[3]s` 或 `/pair %[3]s deny`。"}
	PairingDone    = Phrase{"%s was let in as a %s.", "已允许 %s 以 %s 身份使用。"}
	PairingDenied  = Phrase{"%s was not let in.", "已拒绝 %s。"}
	Welcome        = Phrase{"You are in, with the role %s. Say something, or try %s.", "已通过，你的角色是 %s。说点什么吧，或者试试 %s。"}
	AccessEnded    = Phrase{"Your access has ended, so this message was not answered.", "你的访问权限已被撤销，这条消息未被处理。"}
	NotAllowed     = Phrase{"You are not allowed to do that here.", "你无权在此执行该操作。"}
)

// Refusals and failures.
var (
	TooLong         = Phrase{"That message is over the limit of %s (limits.messageBytes). Send it as a file, or in parts.", "消息超过 %s 的上限（limits.messageBytes）。请作为文件或分段发送。"}
	QueueFull       = Phrase{"%d messages are already waiting here, which is the limit (limits.waitingMessages). Send this one again later, or /stop.", "已有 %d 条消息在排队，达到上限（limits.waitingMessages）。请稍后重发，或发送 /stop。"}
	TooFast         = Phrase{"You are over your limit of %d messages a minute. Wait a moment and send it again.", "你已超过每分钟 %d 条消息的限制，请稍后重发。"}
	OverBudget      = Phrase{"Your daily budget of %d tokens is used up. It starts again at 00:00 UTC.", "你今天的 %d token 额度已用完，将于 UTC 0 点重置。"}
	NoAssistant     = Phrase{"There is no assistant named %s. The choices are: %s.", "没有名为 %s 的助手。可选：%s。"}
	NoModel         = Phrase{"There is no model named %s. The choices are: %s.", "没有名为 %s 的模型。可选：%s。"}
	NotSaved        = Phrase{"I could not save your message: %s. It has not been answered.", "无法保存你的消息：%s。该消息尚未处理。"}
	CannotSave      = Phrase{"I had to stop because I could not save our conversation: %s. Send your message again once that is mended.", "无法保存对话，已中止：%s。问题解决后请重新发送。"}
	AnswerWaits     = Phrase{"I cannot save the answer: %s. It will follow once that is mended.", "无法保存回答：%s。问题解决后会自动发送。"}
	DiskFull        = Phrase{"the server's disk is full", "服务器磁盘已满"}
	WorkspaceFull   = Phrase{"this conversation's files are at their limit (limits.workspaceBytes); ask me to delete some", "此对话的文件已达上限（limits.workspaceBytes），请让我删除一些"}
	StorageFailed   = Phrase{"the server's storage failed, and its log has the details", "服务器存储出错，详情见日志"}
	LogUnreadable   = Phrase{"This conversation's log cannot be opened; the server's log says why.", "无法打开此对话的记录，原因见服务器日志。"}
	Bug             = Phrase{"Something went wrong on my side; the server's log has the details. Please try again.", "我这边出了点问题，详情见服务器日志。请重试。"}
	SetAside        = Phrase{"The server went down at least three times while answering %s, so I set that message aside. Send it again if you still need it.", "处理 %s 时服务器至少三次中断，已搁置该消息。如仍需要，请重新发送。"}
	GoesOnElsewhere = Phrase{"This node is stopping. Another will answer your message in this conversation; over MCP, call again with the same requestId.",
		"此节点正在关闭，其他节点会在此对话中回答你的消息；通过 MCP 调用时，请用同一个 requestId 重试。"}
	Restarting    = Phrase{"Parley is shutting down. Your message is saved, and will be answered in this conversation after the restart.", "Parley 正在关闭。你的消息已保存，重启后会在此对话中回答。"}
	ModelDown     = Phrase{"The model is not answering (%s). Please try again in a while.", "模型暂时无法响应（%s）。请稍后再试。"}
	ModelDenied   = Phrase{"The model's provider turned us away (%s). The owner should check the key, model name and credit; `parley doctor` helps.", "模型服务商拒绝了请求（%s）。请管理员检查密钥、模型名称和余额，可运行 `parley doctor`。"}
	ModelRefused  = Phrase{"The model refused this request (%s). I will leave the message out of what follows.", "模型拒绝了这个请求（%s）。后续对话将不包含这条消息。"}
	ModelOverflow = Phrase{"This request does not fit in the model's context even after I shortened our history. Try something smaller.", "即使压缩了历史记录，这个请求仍超出模型的上下文长度。请缩短后重试。"}
	ModelSilent   = Phrase{"The model gave an empty answer twice. Please ask again.", "模型连续两次返回空回答。请再问一次。"}
	CutShort      = Phrase{"(The answer reached the model's output limit.)", "（回答已达到模型的输出上限。）"}
	QuotaWarning  = Phrase{"The Feishu app %s has made %d API calls this month. If your plan has a monthly quota, `\"streaming\": false` in connectors.json uses far fewer.", "飞书应用 %s 本月已调用 API %d 次。如果你的套餐有月度额度，可在 connectors.json 中设置 `\"streaming\": false` 以减少调用。"}
	Runaway       = Phrase{"I stopped at the limit of %s.", "已达到上限（%s），我停止了操作。"}
)

// Commands.
var (
	Stopped       = Phrase{"Stopped.", "已停止。"}
	NothingToStop = Phrase{"Nothing is running.", "当前没有正在进行的任务。"}
	Fresh         = Phrase{"Started a new conversation.", "已开始新的对话。"}
	Compacted     = Phrase{"Compacted: about %d tokens are now %d.", "已压缩：约 %d token 减至 %d。"}
	NothingOld    = Phrase{"There is nothing old enough to compact.", "没有可压缩的内容。"}
	NoTools       = Phrase{"You have no tools here.", "你在这里没有可用的工具。"}
	ServerTools   = Phrase{"%s: %d tools", "%s：%d 个工具"}
	Current       = Phrase{"Using %s. The choices are: %s.", "当前使用 %s。可选：%s。"}
	Switched      = Phrase{"Now using %s.", "已切换为 %s。"}
	Status        = Phrase{
		"- Assistant: %s\n- Model: %s\n- You: %s (%s)\n- Context: about %d of %d tokens\n- Running: %d, waiting: %d",
		"- 助手：%s\n- 模型：%s\n- 你：%s（%s）\n- 上下文：约 %d / %d token\n- 进行中：%d，排队：%d"}
	UsageToday        = Phrase{"Your tokens today (UTC)", "你今天（UTC）的 token 用量"}
	UsageMonth        = Phrase{"Your tokens in 30 days", "你近 30 天的 token 用量"}
	UsageConversation = Phrase{"This conversation in 30 days", "此对话近 30 天的用量"}
	UsageLine         = Phrase{"- %s: %d in (%d cached), %d out, %s", "- %s：输入 %d（缓存 %d），输出 %d，%s"}
	UsageNone         = Phrase{"- none", "- 无"}
	UsageBudget       = Phrase{"Your daily budget is %d tokens.", "你的每日额度为 %d token。"}

	HelpIntro     = Phrase{"Write to me and I will answer. Commands:", "直接发消息即可。可用命令："}
	HelpMark      = Phrase{"%s keeps / for itself, so wherever I name a command with it, type %s instead.", "%s 占用了 /，所以凡是我提到以它开头的命令，请改用 %s 开头。"}
	HelpHelp      = Phrase{"Show the commands", "查看命令"}
	HelpNew       = Phrase{"Start a new conversation", "开始新的对话"}
	HelpStop      = Phrase{"Stop the answer in progress", "停止当前回答"}
	HelpStatus    = Phrase{"Show the assistant, model and queue", "查看助手、模型和队列"}
	HelpTools     = Phrase{"List your tools", "列出可用工具"}
	HelpCompact   = Phrase{"Summarise older messages", "压缩较早的消息"}
	HelpModel     = Phrase{"Show or switch the model", "查看或切换模型"}
	HelpAssistant = Phrase{"Show or switch the assistant", "查看或切换助手"}
	HelpUsage     = Phrase{"Show token usage and cost", "查看 token 用量和费用"}
	HelpApprove   = Phrase{"Agree to a request: /approve ID", "同意请求：/approve ID"}
	HelpDeny      = Phrase{"Refuse a request: /deny ID", "拒绝请求：/deny ID"}
)

// Questions.
var (
	AskConfirm = Phrase{"May I run %s with these arguments?\n\n%s\n\nAnswer yes or no, or `/approve %[3]s` or `/deny %[3]s`.", "是否允许使用以下参数运行 %s？\n\n%s\n\n请回复“好”或“不”，也可以回复 `/approve %[3]s` 或 `/deny %[3]s`。"}
	AskOwner   = Phrase{"%s asks to run %s with these arguments:\n\n%s\n\nAnswer `/approve %[4]s` or `/deny %[4]s`.", "%s 请求使用以下参数运行 %s：\n\n%s\n\n请回复 `/approve %[4]s` 或 `/deny %[4]s`。"}
	AwaitOwner = Phrase{"Waiting for an owner to approve %s.", "正在等待管理员批准 %s。"}
	Approved   = Phrase{"Approved by %s: %s", "%s 已批准：%s"}
	Denied     = Phrase{"Denied by %s: %s", "%s 已拒绝：%s"}
	Answered   = Phrase{"%s\n\nAnswered by %s: %s", "%s\n\n%s 的回答：%s"}
	NoQuestion = Phrase{"No such request is waiting; it was answered already, or it expired.", "没有这个待处理的请求：可能已被处理或已过期。"}
	NotYours   = Phrase{"That request is for someone else to answer.", "这个请求需要由其他人处理。"}
	Approve    = Phrase{"Approve", "批准"}
	Deny       = Phrase{"Deny", "拒绝"}
)

// Attachments.
var (
	Unreadable    = Phrase{"I could not read %s: %s.", "无法读取 %s：%s。"}
	FileTooBig    = Phrase{"it is over the limit of %s (limits.attachmentBytes)", "超过 %s 的大小上限（limits.attachmentBytes）"}
	NoSpeech      = Phrase{"no transcription service is set up", "未配置语音转写服务"}
	KindUnknown   = Phrase{"this kind of message is not supported", "不支持这种消息类型"}
	TooManyFiles  = Phrase{"one message may have %d attachments at most", "一条消息最多只能有 %d 个附件"}
	NoPDFReader   = Phrase{"pdftotext (poppler-utils) is not installed on the server", "服务器未安装 pdftotext（poppler-utils）"}
	NoTextInPDF   = Phrase{"no text could be taken from it; it may be a scan, damaged or locked", "无法提取文字，可能是扫描件、已损坏或已加密"}
	QuotedMessage = Phrase{"the quoted message", "被引用的消息"}
	FileNotSent   = Phrase{"I could not send %s: %s.", "无法发送 %s：%s。"}
	AnswerFailed  = Phrase{"The platform refused part of my answer (%s).", "平台拒绝了部分回答内容（%s）。"}
)
