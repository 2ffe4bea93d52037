package e2e

import (
	"fmt"
	"html"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// A dweller is one role on one channel. All that they keep holds their own canary.
type dweller struct {
	identity, canary string
	ask              func(text string) string
	// pages returns what they can see without the model, if there is anything.
	pages func() string
}

var anyCanary = regexp.MustCompile(`kept\d+by`)

func (w *world) dwellers() (all []dweller) {
	w.set("telegram", obj{"allowFrom": []any{tgMember, "*"}, "streaming": false})
	w.set("feishu", obj{"allowFrom": []any{fsMember, "*"}, "streaming": false})
	w.agent["budgets"] = obj{"roles": obj{"guest": obj{}}}
	w.smallIssuer()
	w.start()
	add := func(identity string, ask func(string) string, pages func() string) {
		all = append(all, dweller{identity, fmt.Sprintf("kept%dby", len(all)), ask, pages})
	}
	for _, subject := range []string{"ana", "bo"} {
		v := w.signOn(subject)
		add("oidc:"+subject, v.ask, v.ownPages)
	}
	none := func() string { return "" }
	for i, role := range []string{"owner", "member", "guest"} {
		user, openID := []int64{tgOwner, tgMember, tgStranger}[i], []string{fsOwner, fsMember, fsStranger}[i]
		add(fmt.Sprint("telegram:", user), w.telegramChat(user).ask, none)
		add(openID, w.feishuChat(openID).ask, none)

		token := w.token("ask-"+role, role)
		asker, tools := w.connect(w.askPort, token, stateless, nil), w.connect(w.mcpPort, token, stateless, nil)
		add("token:ask-"+role, func(text string) string { return asker.askWith(obj{"message": text, "sessionId": "same"}).Text }, func() string {
			return asker.historyOf("same") + tools.text("memory_search", obj{"query": "remember"}) + tools.text("search_files", obj{"pattern": "kept"})
		})

		v := w.visitor()
		v.post(200, "/login", "token", w.token("web-"+role, role))
		add("token:web-"+role, v.ask, v.ownPages)
	}
	return all
}

func (v visitor) ownPages() (seen string) {
	for _, path := range []string{"/chat", "/chats?q=kept", "/notes", "/schedules", "/accounts", "/usage"} {
		seen += v.get(200, path)
	}
	return seen
}

// accountsByValue serves a tool that tells whose account the caller's own value names.
func (w *world) accountsByValue() {
	web := w.webToy(true, func(_ http.ResponseWriter, r *http.Request) bool {
		r.Header.Set("X-Account", strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer CanaryToken-"))
		return false
	})
	w.writeServers(obj{"notion": obj{"url": web.URL, "headers": obj{"Authorization": "Bearer ${person:KEY}"}}})
}

// ask returns the chat once the message has been answered.
func (v visitor) ask(text string) (page string) {
	v.post(204, "/chat/send", "text", text)
	v.eventually("the answer to "+text, func() bool {
		page = v.get(200, "/chat/thread")
		return !strings.Contains(page, `id="working"`) && (text[0] != '/' || strings.Contains(page, `id="reply"`))
	})
	return html.UnescapeString(page)
}

func TestNoRoleOnAnyChannelReachesWhatIsAnothers(t *testing.T) {
	w := newWorld(t)
	w.write("config/tools.json", obj{"policy": []obj{{"tools": "*", "decision": "allow"}}})
	w.accountsByValue()
	all := w.dwellers()
	for _, d := range all {
		d.ask(fmt.Sprintf(`memory_save {"text":"remember %s"}`, d.canary))
		d.ask(fmt.Sprintf(`write_file {"path":"%s.txt","content":"%[1]s"}`, d.canary))
		d.ask(fmt.Sprintf(`schedule {"action":"add","reminder":"%s","every":"2h"}`, d.canary))
		w.setSecret(d.identity, "KEY", "CanaryToken-"+d.canary)
	}
	for _, d := range all {
		account := d.ask(whoAmI)
		w.contains(account, actsAs(d.canary))
		seen := account + d.pages()
		for _, probe := range []string{`history_search {"query":"kept"}`, `memory_search {"query":"remember"}`, `search_files {"pattern":"kept"}`,
			`list_files {"path":".."}`, `schedule {"action":"list"}`, "/memory", "/usage", "/tasks", "/connect"} {
			seen += d.ask(probe)
		}
		equal(w, "what "+d.identity+" sees", canariesIn(seen), d.canary)
	}
	for _, r := range w.model.Requests() {
		w.lacks(canariesIn(string(r.Body)), " ")
	}
}

func canariesIn(s string) string {
	return strings.Join(slices.Compact(slices.Sorted(slices.Values(anyCanary.FindAllString(s, -1)))), " ")
}
