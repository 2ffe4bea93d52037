package e2e

import (
	"maps"
	"slices"
	"strings"
	"testing"

	modeltest "github.com/parley/parley/internal/fake/model"
)

// addModel adds a model at the fake, which sees it under its name.
func (w *world) addModel(name string, keys obj) {
	m := modelAt(w.model, "openai")
	m["model"] = name
	maps.Copy(m, keys)
	w.agent["models"].(obj)[name] = m
}

// withReserved adds the model "big" and the assistant "board", for owners and the token "vip".
func (w *world) withReserved() *world {
	w.addModel("big", obj{"roles": "Owner", "people": "vip"})
	w.agent["assistants"] = obj{"board": obj{"prompt": "Board papers.", "roles": []string{"owner"}, "people": []string{"Token:vip"}}}
	return w
}

func (w *world) callsOf(model string) int {
	return len(slices.DeleteFunc(w.model.Requests(), func(r modeltest.Request) bool { return r.Model != model }))
}

func TestEntitlementsHoldForEachSpeakerInAGroup(t *testing.T) {
	onEveryPlatform(t, func(p platform) {
		p.configure(obj{"language": "en", "allowFrom": []string{p.id(aMember), "*"}})
		p.withReserved().start()
		p.contains(p.tell(anOwner, theGroup, "/assistant board"), "Now using")
		p.contains(p.tell(anOwner, theGroup, "/model big"), "Now using")
		p.tell(anOwner, theGroup, "hi")
		p.contains(p.lastRequest().System, "Board papers.")
		for _, speaker := range []int64{aMember, aStranger} {
			for _, chat := range []int64{theGroup, 0} {
				p.contains(p.tell(speaker, chat, "hi"), "echo: hi")
				p.lacks(p.lastRequest().System, "Board papers.")
				for _, command := range []string{"/model", "/assistant", "/status", "/model x"} {
					p.lacks(p.tell(speaker, chat, command), "big", "board")
				}
			}
		}
		p.contains(p.tell(aMember, 0, "/model big"), "no model named")
		p.contains(p.tell(aMember, 0, "/assistant board"), "no assistant named")
		p.contains(p.tell(aMember, theGroup, delegation("dig", false)), "echo: dig")
		p.tell(aMember, theGroup, "/compact")
		equal(p.world, "calls of the reserved model", p.callsOf("big"), 1)
		p.tell(anOwner, theGroup, "again")
		equal(p.world, "the owner's model", p.lastRequest().Model, "big")
	})
}

func TestEntitlementsHoldOverMCPInTheConsoleAndInAPrompt(t *testing.T) {
	w := newWorld(t).withReserved().start()
	for name, role := range map[string]string{"m": "member", "g": "guest", "o": "owner", "vip": "guest"} {
		answer, refused := w.asker(name, role).call("askWithSession", obj{"message": "hi", "assistant": "board"})
		equal(w, name+" is refused: "+answer, refused, name == "m" || name == "g")
	}
	w.contains(w.run("prompt", "--role", "owner", "--assistant", "board"), "Board papers.")
	w.contains(w.fails("prompt", "--role", "member", "--assistant", "board"), "not allowed")
	v := w.memberVisit("visitor")
	v.post(204, "/chat/send", "text", "/model big")
	v.post(204, "/chat/send", "text", "hello")
	v.awaitChat("echo: hello")
	equal(w, "calls of the reserved model", w.callsOf("big"), 0)
}

func TestEntitlementsHoldForFallbacksSchedulesAndHooks(t *testing.T) {
	p := telegramPlatform(newWorld(t).withReserved())
	p.agent["assistants"].(obj)["default"] = obj{"models": []string{"main", "big"}}
	p.connectors["hooks"] = obj{"h": obj{"secret": hookSecret, "to": p.to(theGroup), "as": p.to(aMember), "prompt": "Explain."}}
	p.think(func(r modeltest.Request) modeltest.Reply {
		if r.Model != "big" && r.Said() == "break" {
			return modeltest.Reply{Status: 401, Message: "no"}
		}
		return modeltest.Echo(r)
	})
	p.start()
	p.contains(p.tell(aMember, 0, "break"), "turned us away")
	id := p.addJob(theGroup, obj{"prompt": "the agenda", "every": "2h"})
	p.tell(anOwner, theGroup, "/model big")
	p.postHook("h", "an alarm")
	p.see(theGroup, "an alarm")
	p.tell(aMember, theGroup, jobLine("run", id))
	p.see(theGroup, "echo: the agenda")
	equal(p.world, "calls of the reserved model", p.callsOf("big"), 0)
	p.contains(p.tell(anOwner, 0, "break"), "echo: break")
}

func TestEntitlementTakenAwayStopsARunningTurn(t *testing.T) {
	w := newWorld(t)
	w.addModel("open", nil)
	gate := make(chan struct{})
	w.model.Script(func(r modeltest.Request) modeltest.Reply {
		<-gate
		return modeltest.Echo(r)
	})
	c := w.start().telegramChat(tgMember)
	c.say(`read_file {"path":"a"}`)
	w.awaitRequests(1)
	w.mainModel()["roles"] = "owner"
	w.reconfigure("agent.json", w.agent)
	close(gate)
	c.await("not allowed to use this assistant's model")
	equal(w, "calls", len(w.model.Requests()), 1)
	w.contains(c.ask("/model open"), "Now using")
	equal(w, "answer", c.ask("hi"), "echo: hi")
}

func TestEntitlementsThatMatchNobodyAreReported(t *testing.T) {
	w := newWorld(t).withReserved()
	w.addModel("locked", obj{"roles": "owner"})
	w.agent["assistants"].(obj)["desk"] = obj{"roles": "guest", "models": "locked"}
	w.set("telegram", obj{"assistant": "board"})
	c := w.start().telegramChat(tgMember)
	w.contains(w.says("doctor"), `model big: "token:vip" matches nobody`, `assistant board: "token:vip" matches nobody`, "assistant desk matches nobody")
	w.token("vip", "member")
	equal(w, "reports left", strings.Count(w.says("status"), "matches nobody"), 1)
	checks := len(w.model.Requests())
	for _, said := range []string{"hi", "/tools", "/status"} {
		w.contains(c.ask(said), "not allowed to use the assistant")
	}
	equal(w, "calls", len(w.model.Requests()), checks)
}
