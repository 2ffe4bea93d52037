package e2e

import (
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"
)

// A terminal runs a command as a person at a keyboard would.
type terminal struct {
	*world
	keyboard, line *os.File
	screen         *syncBuffer
	exit           func() error
}

func (w *world) inTerminal(args ...string) terminal {
	keyboard, err := os.OpenFile("/dev/ptmx", os.O_RDWR|syscall.O_NOCTTY, 0)
	if err != nil {
		w.Skip("there is no terminal to be had: ", err)
	}
	w.must(unix.IoctlSetPointerInt(int(keyboard.Fd()), unix.TIOCSPTLCK, 0))
	w.must(unix.IoctlSetWinsize(int(keyboard.Fd()), unix.TIOCSWINSZ, &unix.Winsize{Row: 24, Col: 80}))
	number, err := unix.IoctlGetInt(int(keyboard.Fd()), unix.TIOCGPTN)
	w.must(err)
	line, err := os.OpenFile(fmt.Sprint("/dev/pts/", number), os.O_RDWR|syscall.O_NOCTTY, 0)
	w.must(err)
	cmd := w.command(w.Context(), args...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = line, line, line
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Setctty: true}
	w.must(cmd.Start())
	t := terminal{w, keyboard, line, new(syncBuffer), sync.OnceValue(cmd.Wait)}
	var showing sync.WaitGroup
	showing.Go(func() { _, _ = io.Copy(t.screen, keyboard) }) // it ends with an error once the line is closed
	w.Cleanup(func() {
		_ = t.exit()
		_ = line.Close()
		showing.Wait()
		_ = keyboard.Close()
	})
	return t
}

// takesLines reports whether the terminal is in its usual mode, and not an editor's.
func (t terminal) takesLines() bool {
	mode, err := unix.IoctlGetTermios(int(t.keyboard.Fd()), unix.TCGETS)
	t.must(err)
	return mode.Lflag&unix.ICANON != 0
}

// enter presses keys at the prompt, and waits for a text to appear.
func (t terminal) enter(keys, wanted string) {
	t.Helper()
	t.eventually("the prompt", func() bool { return !t.takesLines() })
	t.press(keys, wanted)
}

func (t terminal) press(keys, wanted string) {
	t.Helper()
	before := len(t.screen.String())
	_, err := t.keyboard.WriteString(keys)
	t.must(err)
	t.eventually(wanted, func() bool { return strings.Contains(t.screen.String()[before:], wanted) })
}

func TestChatAtATerminalEditsAndRecallsLines(t *testing.T) {
	const up, left, home, backspace, ctrlC, ctrlD = "\x1b[A", "\x1b[D", "\x01", "\x7f", "\x03", "\x04"
	w := newWorld(t)
	defer w.hold()()
	chat := w.start().inTerminal("chat")
	chat.enter("你们好"+left+backspace+home+"hi \r", "echo: hi 你好")
	chat.enter("dropped"+ctrlC, "^C")
	chat.enter(up+"!\r", "echo: hi 你好!")
	chat.enter("slow\r", "echo")
	chat.press("/stop\r", "Stopped")
	chat.enter(ctrlD, "")
	w.must(chat.exit())
	equal(w, "the terminal is as it was", chat.takesLines(), true)
	w.lacks(w.allLogs(), "dropped")
}
