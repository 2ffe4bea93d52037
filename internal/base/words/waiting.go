package words

import (
	"slices"
	"strings"
	"unicode"

	"golang.org/x/text/width"
)

// Waiting.
var (
	TooMuchWaiting = Phrase{"Your waiting messages are at the limit of %s (limits.waitingBytes). Send this one again when they have been answered.",
		"你排队中的消息已达到 %s 的上限（limits.waitingBytes）。请等它们处理完后再发。"}
	Outage = Phrase{"The model is not answering (%s). I will keep trying for up to %s, so there is no need to ask again; /stop gives up.",
		"模型暂时无法响应（%s）。我会在 %s 内继续重试，无需重发；发送 /stop 可放弃。"}
	ScheduledTask  = Phrase{"About the scheduled task %s:", "关于定时任务 %s："}
	YesOrNoFirst   = Phrase{"Please answer the question above with yes or no first. Your message waits until then.", "请先用“是”或“否”回答上面的问题，之后我会处理你的消息。"}
	QuestionClosed = Phrase{"(This question ended with a restart.)", "（此问题已因重启而失效。）"}
)

var (
	yeses = strings.Fields("yes y yeah yep ok okay sure approve approved confirm 👍 好 好的 好啊 好吧 是 是的 对 行 可以 同意 批准 确认 确定 允许")
	noes  = strings.Fields("no n nope deny cancel 👎 不 否 不是 不要 不行 不用 不好 不可以 不同意 拒绝 取消 算了")
)

// YesOrNo reads a message that says one of those and nothing more.
func YesOrNo(said string) (yes, ok bool) {
	isFiller := func(r rune) bool { return unicode.IsSpace(r) || strings.ContainsRune(".!,。，~", r) }
	said = strings.TrimFunc(strings.ToLower(width.Fold.String(said)), isFiller)
	for _, courtesy := range []string{"please", "thanks", "thank you", "谢谢"} {
		said = strings.TrimFunc(strings.TrimSuffix(said, courtesy), isFiller)
	}
	yes = slices.Contains(yeses, said)
	return yes, yes || slices.Contains(noes, said)
}
