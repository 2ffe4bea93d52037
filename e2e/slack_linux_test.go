package e2e

import (
	"testing"

	"golang.org/x/sys/unix"
)

func TestSlackAcknowledgesOnlyWhatIsOnDisk(t *testing.T) {
	s := newSlackWorld(t)
	s.onFiles().start()
	s.limitFiles(1)
	s.say(utterance{text: "hello"})
	s.see(aMember, "could not save your message")
	s.eventually("the notice's own event to be acknowledged", func() bool { return s.fake.Envelopes()[1].Acked })
	equal(s.world, "the message is acknowledged", s.fake.Envelopes()[0].Acked, false)
	s.limitFiles(unix.RLIM_INFINITY)
	s.fake.Retry()
	s.see(aMember, "echo: hello")
	s.awaitAcks()
}
