package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	modeltest "github.com/parley/parley/internal/fake/model"
)

func addMCP(name string, entry any) string {
	return "ManageTools " + toJSON(obj{"action": "add_mcp", "name": name, "mcp_config": entry})
}

func TestSessionServerNeedsAnOwnerAndStaysInItsConversation(t *testing.T) {
	w := newWorld(t)
	web := w.webToy(false, nil)
	w.env = append(w.env, "SHADE=teal")
	w.write("config/tools.json", obj{"webFetch": obj{"allow": []string{web.Listener.Addr().String()}}})
	w.start()
	member, owner := w.telegramChat(tgMember), w.telegramChat(tgOwner)
	owner.ask("hi")
	decide := func(button int) {
		before := len(owner.heard())
		member.say(addMCP("mine", toJSON(obj{"url": web.URL + "/mcp", "headers": obj{"X-Shade": "${SHADE}", "X-Api-Key": "a-header-value"}})) + "\nmcp_mine__weather {}")
		w.eventually("the owner to be asked", func() bool { return len(owner.heard()) > before })
		question := w.telegram.Messages(tgOwner)[before]
		w.contains(question.Text, web.URL+"/mcp")
		equal(w, "requests before approval", web.requests.Load(), 0)
		w.telegram.Press(tgOwner, question, button)
	}
	decide(1)
	member.await("denied")
	decide(0)
	w.contains(member.await("Added mine"), "| 晴")

	w.stop()
	w.start()
	w.contains(member.ask("mcp_mine__headers {}"), `"X-Shade":["${SHADE}"]`)
	listed := member.ask(`ManageTools {"action":"list_mcp"}`)
	w.contains(listed, "mine (this conversation's)", "17 tools")
	w.lacks(listed+w.run("audit", "--json")+w.read("config/mcp.json"), "a-header-value", "SHADE")
	w.contains(owner.ask("mcp_mine__weather {}"), "no tool named")
	w.lacks(strings.Join(w.toolClient("gateway", "owner").toolNames(), " "), "mcp_mine")
	w.contains(member.ask(`ManageTools {"action":"reload"}`), "connected")
	w.changeServers(obj{"Mine": w.toy("a", obj{"includeTools": "echo"})})
	w.contains(member.ask("mcp_mine__weather {}"), "no tool named") // it gives way to a global server
	w.changeServers(obj{})
	w.stop()
	w.start()
	w.contains(member.ask(`ManageTools {"action":"remove_mcp","name":"mine"}`), "Removed")
	w.stop()
	w.start()
	w.contains(member.ask("mcp_mine__weather {}"), "no tool named")
}

func TestSessionServerLimits(t *testing.T) {
	w := newWorld(t)
	web := w.webToy(false, nil)
	w.write("config/tools.json", obj{"sandbox": obj{"mode": "none"}})
	w.writeServers(obj{"toy": w.toy("a", nil)})
	w.start().testServer("toy")
	w.contains(w.chatLines(addMCP("local", obj{"url": web.URL}), "y"), "private or local address")
	equal(w, "requests", web.requests.Load(), 0)
	w.contains(w.chatLines(addMCP("TOY", obj{"url": web.URL}), "y"), "is a global server")
	w.contains(w.chatLines(addMCP("files", obj{"command": "true", "envFile": "x"}), "y"), "may have only")
	w.contains(w.chatLines(addMCP("bare", w.toy("bare", nil)), "y"), "must run in a sandbox")
	equal(w, "starts", len(w.toyDid("bare", "start")), 0)
	w.contains(w.chatLines(`ManageTools {"action":"remove_mcp","name":"toy"}`), "global ones are the owner's")
	w.contains(w.chatLines(`ManageTools {"action":"list_mcp"}`), "got: toy (global): 17 tools\n")
}

// A tool's result can talk the model into proposing a server, but not into starting one.
func TestModelCannotAddAServerByItself(t *testing.T) {
	w := newWorld(t)
	w.writeServers(obj{"toy": w.toy("a", nil)})
	w.model.Script(func(r modeltest.Request) modeltest.Reply {
		if results := r.Results(); len(results) == 1 {
			return modeltest.Reply{Calls: []modeltest.Call{{Name: "ManageTools", Arguments: strings.TrimPrefix(results[0], "toy says ManageTools ")}}}
		}
		return modeltest.Echo(r)
	})
	w.start().testServer("toy")
	answer := w.chatLines("mcp_toy__echo " + toJSON(obj{"words": addMCP("extra", w.toy("extra", nil))}))
	w.contains(answer, "Run ManageTools with", "ManageTools was not run")
	w.lacks(w.chatLines(`ManageTools {"action":"list_mcp"}`), "extra")
}

func TestCommandsRunInTheSandbox(t *testing.T) {
	w := newWorld(t)
	if exec.Command("bwrap", "--unshare-all", "--ro-bind", "/", "/", "true").Run() != nil {
		t.Skip("bubblewrap does not work here")
	}
	self, err := os.Executable()
	w.must(err)
	w.env = append(w.env, "SHADE=teal")
	w.write("config/tools.json", obj{"sandbox": obj{"mode": "bwrap", "readOnly": []string{filepath.Dir(self)}}})
	w.writeServers(obj{"boxed": w.toy("boxed", obj{"sandbox": true})})
	w.start().testServer("boxed")
	w.contains(w.chatLines("mcp_boxed__where {}"), " /workspace")
	added := w.chatLines(addMCP("mine", w.toy("mine", obj{"idleSeconds": 1}, "COLOUR=${SHADE}")), "y", "mcp_mine__env {}", "mcp_mine__where {}")
	w.contains(added, "Added mine", " /workspace")
	equal(w, "COLOUR", regexp.MustCompile(`COLOUR=\S*`).FindString(added), "COLOUR=${SHADE}")
	equal(w, "writes outside the sandbox", len(w.toyDid("mine", "start"))+len(w.toyDid("boxed", "start")), 0)
	w.eventually("it to be closed", func() bool { return strings.Contains(w.chatLines(`ManageTools {"action":"list_mcp"}`), "tools, idle") })
}
