package words

// A Cap is how a cost cap is spoken of.
type Cap struct{ Name, Renewal Phrase }

// Cost caps.
var (
	nextDay   = Phrase{"It starts again at 00:00 UTC.", "将于 UTC 0 点重置。"}
	nextMonth = Phrase{"It starts again on the 1st, at 00:00 UTC.", "将于下月 1 日 UTC 0 点重置。"}

	OwnDailyCap     = Cap{Phrase{"Your daily budget", "你的每日预算"}, nextDay}
	OwnMonthlyCap   = Cap{Phrase{"Your monthly budget", "你的每月预算"}, nextMonth}
	TokenDailyCap   = Cap{Phrase{"This token's daily budget", "此令牌的每日预算"}, nextDay}
	TokenMonthlyCap = Cap{Phrase{"This token's monthly budget", "此令牌的每月预算"}, nextMonth}
	TotalDailyCap   = Cap{Phrase{"The server's total daily budget", "服务器的每日总预算"}, nextDay}
	TotalMonthlyCap = Cap{Phrase{"The server's total monthly budget", "服务器的每月总预算"}, nextMonth}

	CapStanding     = Phrase{"%s: %s of %s used.", "%s：已用 %s，共 %s。"}
	CapNear         = Phrase{"%s has reached 80%%: %s of %s is used.", "%s已达 80%%：已用 %s，共 %s。"}
	CapPassed       = Phrase{"%s is used up: %s of %s is used.", "%s已用完：已用 %s，共 %s。"}
	CapNearInGroup  = Phrase{"One of your budgets is nearly or fully used. Send me /usage in private for the figures.", "你的一项预算即将或已经用完。请私聊发送 /usage 查看详情。"}
	CapReached      = Phrase{"%s of %s is used up.", "%s（%s）已用完。"}
	CapReachedPlain = Phrase{"%s is used up.", "%s已用完。"}
	NoPrice         = Phrase{"%s has no known price, so it cannot be used under a cost cap. The owner should give it a `price` in agent.json.",
		"%s 的价格未知，因此不能在费用上限下使用。请管理员在 agent.json 中为它设置 `price`。"}

	costUnknown = Phrase{"cost unknown", "费用未知"}
	costInPart  = Phrase{"%s + unknown", "%s + 未知"}
)

// Cost words a sum, of which a part or the whole may have had no price.
func Cost(language, figure string, priced, unpriced bool) string {
	switch {
	case !unpriced:
		return figure
	case priced:
		return costInPart.In(language, figure)
	}
	return costUnknown.In(language)
}

// Entitlements.
var (
	AssistantBarred = Phrase{"You are not allowed to use the assistant that answers here. Ask the owner, or see /assistant for others.",
		"你无权使用此处的助手。请联系管理员，或用 /assistant 查看其他助手。"}
	ModelsBarred = Phrase{"You are not allowed to use this assistant's model. Ask the owner, or see /model for others.",
		"你无权使用此助手的模型。请联系管理员，或用 /model 查看其他模型。"}
)
