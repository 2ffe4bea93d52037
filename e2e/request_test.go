package e2e

import "testing"

func TestPromptPrintsWhatTheModelGets(t *testing.T) {
	w := newWorld(t)
	c := w.quietChat()
	c.ask("hi")
	w.contains(w.run("prompt", "--channel", "telegram", "--role", "member"), w.lastRequest().System, "Telegram", "send_file", "no built-in web search")
	w.contains(w.run("prompt", "--channel", "Lark", "--group"), "Feishu", "all in it see your answers")
	w.lacks(w.run("prompt", "--role", "guest"), "send_file")
	w.contains(w.fails("prompt", "--channel", "fax"), "telegram, feishu")
	w.contains(w.fails("prompt", "--assistant", "nobody"), "nobody")
	equal(w, "model calls", len(w.model.Requests()), 1)
}

func TestAPlainHiIsSmallAndItsPrefixStable(t *testing.T) {
	w := newWorld(t)
	w.quietChat()
	c := w.telegramChat(tgOwner)
	c.ask("hi")
	first := w.lastRequest()
	if len(first.Body) >= 6500 {
		t.Errorf("the request for hi has %d bytes", len(first.Body))
	}
	c.ask(`memory_save {"text":"likes tea"}`)
	w.stop()
	w.start()
	c.ask("hi again")
	equal(w, "system prompt", w.lastRequest().System, first.System)
	equal(w, "tools", toolsOf(w.lastRequest()), toolsOf(first))
	equal(w, "first message", w.lastRequest().Messages[0].Text, first.Messages[0].Text)
}
