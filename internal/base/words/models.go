package words

// What a model's provider did.
var (
	ModelKey = Phrase{"The model's provider turned us away (%s): it does not accept our key. The owner should check the key; `parley doctor` helps.",
		"模型服务商拒绝了请求（%s）：密钥无效。请管理员检查密钥，可运行 `parley doctor`。"}
	ModelCredit = Phrase{"The model's provider turned us away (%s): the account is out of credit or at its spending limit. The owner should add credit or raise the limit.",
		"模型服务商拒绝了请求（%s）：账户余额不足或已达消费上限。请管理员充值或提高上限。"}
	ModelUnknown = Phrase{"The model's provider turned us away (%s): it does not know this model. The owner should check the model name; `parley doctor` helps.",
		"模型服务商拒绝了请求（%s）：没有这个模型。请管理员检查模型名称，可运行 `parley doctor`。"}
	ModelGarbled = Phrase{"The model twice wrote a tool call as plain text, which I cannot run. Please ask again; if it goes on, the owner should choose another model.",
		"模型连续两次把工具调用写成了普通文本，无法执行。请再问一次；如果仍然如此，请管理员更换模型。"}
	Filtered      = Phrase{"(The provider's content filter ended the answer here.)", "（回答在此处被服务商的内容过滤中止。）"}
	LargerContext = Phrase{"- This model can hold %d tokens: set its `contextTokens` in agent.json to compact later, at a higher cost.",
		"- 此模型最多可容纳 %d token：在 agent.json 中设置它的 `contextTokens` 可推迟压缩，但费用更高。"}
)
