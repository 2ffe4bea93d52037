package workspace

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"regexp"
	"strings"
	"unicode/utf8"

	"github.com/parley/parley/internal/base/text"
	"github.com/parley/parley/internal/document"
	"github.com/parley/parley/toolcenter"
)

const (
	// MaxFileBytes bounds a file that a tool reads or sends.
	MaxFileBytes = 20 << 20
	maxListed    = 500
	maxMatches   = 200
	defaultLines = 2000
)

// Tools returns the file tools.
func (d Dir) Tools() []toolcenter.Tool {
	return []toolcenter.Tool{
		toolcenter.Typed(toolcenter.Tool{Name: "read_file", ReadOnly: true,
			Description: "Read a text, PDF, Office or image file in the workspace."}, d.readFile),
		toolcenter.Typed(toolcenter.Tool{Name: "write_file",
			Description: "Create or replace a workspace file."}, d.writeFile),
		toolcenter.Typed(toolcenter.Tool{Name: "edit_file",
			Description: "Replace exact text in a workspace file."}, d.editFile),
		toolcenter.Typed(toolcenter.Tool{Name: "list_files", ReadOnly: true,
			Description: "List workspace files."}, d.listFiles),
		toolcenter.Typed(toolcenter.Tool{Name: "search_files", ReadOnly: true,
			Description: "Find lines matching a regular expression in workspace files."}, d.searchFiles),
		toolcenter.Typed(toolcenter.Tool{Name: "send_file", Offered: func(c toolcenter.Caller) bool { return c.Present || c.TakesFiles },
			Description: "Send a workspace file to the user."}, d.sendFile),
	}
}

type readInput struct {
	Path     string `json:"path"`
	Offset   int    `json:"offset,omitempty" jsonschema:"first line, from 1"`
	Limit    int    `json:"limit,omitempty" jsonschema:"number of lines"`
	Encoding string `json:"encoding,omitempty" jsonschema:"such as gbk"`
}

func (d Dir) readFile(ctx context.Context, call toolcenter.Call, in readInput) (toolcenter.Result, error) {
	data, err := d.Read(call.Caller.Conversation, in.Path, MaxFileBytes)
	if err != nil {
		return toolcenter.Result{}, err
	}
	if kind := document.PictureType(data); kind != "" {
		return toolcenter.Result{Text: in.Path + " is an image.", Media: []toolcenter.Media{{Type: kind, URI: Mount + "/" + in.Path, Data: data}}}, nil
	}
	read, err := document.Read(ctx, document.Source{Data: data, Encoding: in.Encoding})
	if errors.Is(err, document.ErrKind) {
		return toolcenter.Result{}, fmt.Errorf("%q is not text (%s, %d bytes); if it is, give its encoding", in.Path, http.DetectContentType(data), len(data))
	} else if err != nil {
		return toolcenter.Result{}, fmt.Errorf("%q: %w", in.Path, err)
	}
	lines, err := in.lines(read.Body)
	return toolcenter.Result{Text: read.Noted(lines)}, err
}

// lines returns the part of a text that was asked for, and says how to go on.
func (in readInput) lines(content string) (string, error) {
	first := max(in.Offset, 1)
	count := cmp.Or(max(in.Limit, 0), defaultLines)
	var out strings.Builder
	total := 0
	for line := range strings.Lines(content) {
		total++
		if total >= first && total-first < count {
			out.WriteString(line)
		}
	}
	switch {
	case total == 0:
		out.WriteString("[the file is empty]")
	case first > total:
		return "", fmt.Errorf("%q has only %d lines", in.Path, total)
	case total-first >= count:
		fmt.Fprintf(&out, "[lines %d-%d of %d; go on with offset %d]", first, first+count-1, total, first+count)
	}
	return out.String(), nil
}

type writeInput struct {
	Path    string `json:"path"`
	Content string `json:"content"`
}

func (d Dir) writeFile(_ context.Context, call toolcenter.Call, in writeInput) (toolcenter.Result, error) {
	return toolcenter.Text("Wrote %d bytes to %s.", len(in.Content), in.Path), d.Write(call.Caller.Conversation, in.Path, []byte(in.Content))
}

type editInput struct {
	Path    string `json:"path"`
	OldText string `json:"old_text"`
	NewText string `json:"new_text"`
	All     bool   `json:"all,omitempty" jsonschema:"replace every match"`
}

func (d Dir) editFile(_ context.Context, call toolcenter.Call, in editInput) (toolcenter.Result, error) {
	data, err := d.Read(call.Caller.Conversation, in.Path, MaxFileBytes)
	if err != nil {
		return toolcenter.Result{}, err
	}
	content := string(data)
	if !strings.Contains(content, in.OldText) && strings.Contains(content, "\r\n") {
		crlf := strings.NewReplacer("\r\n", "\r\n", "\n", "\r\n")
		in.OldText, in.NewText = crlf.Replace(in.OldText), crlf.Replace(in.NewText)
	}
	matches := strings.Count(content, in.OldText)
	switch {
	case !utf8.Valid(data) && (matches == 0 || len(in.NewText) > utf8.RuneCountInString(in.NewText)):
		return toolcenter.Result{}, errors.New("the file is not UTF-8 text, so this edit cannot be made in place; write a new file")
	case in.OldText == "" || matches == 0:
		return toolcenter.Result{}, errors.New("old_text is not in the file; read it and copy the text exactly")
	case matches > 1 && !in.All:
		return toolcenter.Result{}, fmt.Errorf("old_text occurs %d times; give more of it, or set all", matches)
	case matches*len(in.NewText) > MaxFileBytes:
		return toolcenter.Result{}, fmt.Errorf("the file would be over the limit of %s", text.Size(MaxFileBytes))
	}
	err = d.Write(call.Caller.Conversation, in.Path, []byte(strings.ReplaceAll(content, in.OldText, in.NewText)))
	return toolcenter.Text("Replaced %d in %s.", matches, in.Path), err
}

// collect walks a folder and gathers up to limit lines about its entries.
func (d Dir) collect(ctx context.Context, conversation, folder string, limit int, none string,
	visit func(root *os.Root, name string, e fs.DirEntry) []string,
) (toolcenter.Result, error) {
	var lines []string
	err := d.within(conversation, folder, func(root *os.Root, folder string) error {
		return fs.WalkDir(root.FS(), folder, func(name string, e fs.DirEntry, err error) error {
			switch {
			case err != nil && name == folder:
				return err
			case err != nil, name == sentFolder && name != folder && e.IsDir():
				return fs.SkipDir
			case name == folder && e.IsDir():
				return nil
			}
			lines = append(lines, visit(root, name, e)...)
			if len(lines) > limit {
				lines = append(lines[:limit], fmt.Sprintf("[stopped at %d; narrow the path]", limit))
				return fs.SkipAll
			}
			if e.IsDir() && (e.Name() == ".git" || e.Name() == "node_modules") {
				return fs.SkipDir
			}
			return ctx.Err()
		})
	})
	return toolcenter.Result{Text: cmp.Or(strings.Join(lines, "\n"), none)}, err
}

type listInput struct {
	Path string `json:"path,omitempty"`
}

func (d Dir) listFiles(ctx context.Context, call toolcenter.Call, in listInput) (toolcenter.Result, error) {
	return d.collect(ctx, call.Caller.Conversation, in.Path, maxListed, "No files.", func(_ *os.Root, name string, e fs.DirEntry) []string {
		if info, err := e.Info(); err == nil && !e.IsDir() {
			return []string{fmt.Sprintf("%s (%d bytes)", name, info.Size())}
		}
		return []string{name + "/"}
	})
}

type searchInput struct {
	Pattern string `json:"pattern"`
	Path    string `json:"path,omitempty"`
}

func (d Dir) searchFiles(ctx context.Context, call toolcenter.Call, in searchInput) (toolcenter.Result, error) {
	pattern, err := regexp.Compile(in.Pattern)
	if err != nil {
		return toolcenter.Result{}, err
	}
	return d.collect(ctx, call.Caller.Conversation, in.Path, maxMatches, "No matches.", func(root *os.Root, name string, e fs.DirEntry) (found []string) {
		if !e.Type().IsRegular() {
			return nil
		}
		data, err := readAll(root, name, MaxFileBytes)
		if err != nil {
			return []string{"[not searched: " + explain(name, err).Error() + "]"}
		}
		read, err := document.Read(ctx, document.Source{Data: data})
		if err != nil && !errors.Is(err, document.ErrKind) {
			return []string{fmt.Sprintf("[not searched: %q: %v]", name, err)}
		}
		number := 0
		for line := range strings.Lines(read.Body) {
			number++
			line = strings.TrimRight(line, "\r\n")
			if len(found) <= maxMatches && pattern.MatchString(line) {
				found = append(found, fmt.Sprintf("%s:%d: %s", name, number, text.Clip(line, 300)))
			}
		}
		return found
	})
}

type sendInput struct {
	Path string `json:"path"`
}

func (d Dir) sendFile(_ context.Context, call toolcenter.Call, in sendInput) (toolcenter.Result, error) {
	data, err := d.Read(call.Caller.Conversation, in.Path, MaxFileBytes)
	if err == nil && len(data) == 0 {
		err = fmt.Errorf("%q is empty, and chats refuse empty files", in.Path)
	}
	return toolcenter.Result{Text: "Sending " + in.Path + ".", Send: []string{in.Path}}, err
}
