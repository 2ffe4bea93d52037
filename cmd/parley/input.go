package main

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/chzyer/readline"
	"github.com/parley/parley/internal/base/text"
)

// maxInputBytes is past the limit of any message or value, so that the server words the refusal.
const maxInputBytes = 8 << 20

// readStdin returns all of stdin as text.
func readStdin() (string, error) {
	input, err := io.ReadAll(io.LimitReader(os.Stdin, maxInputBytes))
	return string(text.Decode(input)), err
}

func readLines() <-chan string {
	return readInput(func(data []byte, atEOF bool) (advance int, line []byte, err error) {
		advance, line, err = bufio.ScanLines(data, atEOF)
		if line != nil {
			line = append([]byte{}, bytes.TrimSpace(line)...)
		}
		return advance, line, err
	})
}

// readInput reads stdin for the rest of the process's life, since a read of it cannot be interrupted.
func readInput(split bufio.SplitFunc) <-chan string {
	pieces := make(chan string)
	scanner := bufio.NewScanner(os.Stdin)
	scanner.Buffer(nil, maxInputBytes)
	scanner.Split(split)
	go func() {
		defer close(pieces)
		for scanner.Scan() {
			pieces <- scanner.Text()
		}
		if err := scanner.Err(); err != nil {
			hint("parley: the input could not be read: %v", err)
		}
	}()
	return pieces
}

// asRead gives what a terminal does: keys while an editor has it, and otherwise lines.
func asRead(data []byte, _ bool) (advance int, piece []byte, _ error) {
	if len(data) == 0 {
		return 0, nil, nil
	}
	return len(data), data, nil
}

func receive(ctx context.Context, input <-chan string) (piece string, open bool) {
	select {
	case piece, open = <-input:
	case <-ctx.Done():
	}
	return piece, open
}

// A chatPrompt asks for a chat's messages. Between them, its input has what is typed during an answer.
type chatPrompt struct {
	input <-chan string
	next  func() (line string, open bool)
	close func()
}

func openPrompt(ctx context.Context) (chatPrompt, error) {
	interactive := isTerminal(os.Stdin)
	if interactive && isTerminal(os.Stderr) && os.Getenv("TERM") != "dumb" {
		input := readInput(asRead)
		e, err := newEditor(ctx, input)
		return chatPrompt{input, e.next, e.close}, err
	}
	input := readLines()
	next := func() (string, bool) {
		if interactive {
			fmt.Fprint(os.Stderr, "\n> ")
		}
		return receive(ctx, input)
	}
	return chatPrompt{input, next, func() {}}, nil
}

// An editor has the terminal only at the prompt, so that an answer streams undisturbed.
type editor struct {
	line *readline.Instance
	ctx  context.Context
	stop context.CancelFunc
}

func newEditor(ctx context.Context, input <-chan string) (editor, error) {
	ctx, stop := context.WithCancel(ctx)
	line, err := readline.NewEx(&readline.Config{Prompt: "> ", Stdin: io.NopCloser(&keys{ctx: ctx, input: input}), Stdout: readline.Stderr,
		FuncIsTerminal: func() bool { return true }})
	return editor{line, ctx, stop}, err
}

// next reports false at Ctrl-D, and at Ctrl-C on an empty line. On any other, that starts the line afresh.
func (e editor) next() (line string, open bool) {
	fmt.Fprintln(os.Stderr)
	line, err := e.line.Readline()
	if e.ctx.Err() != nil { // what was typed so far is no message
		return "", false
	}
	if errors.Is(err, readline.ErrInterrupt) && line != "" {
		return "", true
	}
	return line, err == nil
}

func (e editor) close() {
	e.stop()
	_ = e.line.Close() // the terminal is as it was after each line
}

// keys is the input as an editor reads it.
type keys struct {
	ctx    context.Context
	input  <-chan string
	unread string
}

func (k *keys) Read(into []byte) (int, error) {
	if k.unread == "" {
		piece, open := receive(k.ctx, k.input)
		if !open {
			return 0, io.EOF
		}
		k.unread = piece
	}
	n := copy(into, k.unread)
	k.unread = k.unread[n:]
	return n, nil
}
