package e2e

import (
	"testing"

	"golang.org/x/sys/unix"
)

func TestDiscordAsksAgainForWhatIsNotOnDisk(t *testing.T) {
	d := newDiscordWorld(t)
	d.onFiles().start()
	d.limitFiles(1)
	d.say(utterance{text: "hello"})
	d.see(aMember, "could not save your message")
	d.limitFiles(unix.RLIM_INFINITY)
	d.see(aMember, "echo: hello")
}
