package e2e

import (
	"testing"
)

func TestWaitingMessageIsMarkedUntilItsTurn(t *testing.T) {
	for _, mode := range []string{"running", "killed", "stopped"} {
		t.Run(mode, func(t *testing.T) {
			onEveryPlatform(t, func(p platform) {
				release := p.hold()
				p.start()
				first := p.say(utterance{chat: theGroup, mention: true, text: "slow"})
				p.awaitRequests(1)
				second := p.say(utterance{from: anOwner, chat: theGroup, mention: true, text: "slow 第二"})
				p.eventually("the sign", func() bool { return p.queued(second) })
				equal(p.world, "the running message is marked", p.queued(first), false)
				equal(p.world, "messages sent meanwhile", p.transcript(theGroup), "")
				switch mode {
				case "killed":
					p.kill()
					p.start()
					p.awaitRequests(2)
					equal(p.world, "the sign outlasts a crash", p.queued(second), true)
					release()
				case "stopped":
					p.say(utterance{chat: theGroup, mention: true, text: "/stop"})
					p.awaitRequests(2)
					p.eventually("the sign to go while its turn runs", func() bool { return !p.queued(second) })
					release()
				default:
					release()
				}
				p.see(theGroup, "第二")
				p.eventually("the sign to go", func() bool { return !p.queued(second) })
			})
		})
	}
}
