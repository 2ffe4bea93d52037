package store

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// importLogs copies every byte of a folder's logs, damaged lines too.
func importLogs(ctx context.Context, to *conn, folder string) ([]Copied, error) {
	files, err := os.ReadDir(folder)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	var names []string
	for _, file := range files {
		if name, isLog := strings.CutSuffix(file.Name(), ".jsonl"); isLog && !file.IsDir() {
			names = append(names, name)
		}
	}
	pathOf := func(name string) string { return filepath.Join(folder, name+".jsonl") }
	logs, err := copyChecked(ctx, to, "logs", []string{"name", "size", "modified", "torn"}, func(yield func([]any, error) bool) {
		for _, name := range names {
			if !yield(logRow(name, pathOf(name))) {
				return
			}
		}
	})
	if err != nil {
		return nil, fmt.Errorf("the session logs could not be listed: %w", err)
	}
	lines, err := copyChecked(ctx, to, "log_lines", []string{"log", "start", "line"}, func(yield func([]any, error) bool) {
		for _, name := range names {
			if !yieldLines(name, pathOf(name), yield) {
				return
			}
		}
	})
	if err != nil {
		return nil, fmt.Errorf("the session logs could not be copied: %w", err)
	}
	return []Copied{logs, lines}, nil
}

func logRow(name, path string) ([]any, error) {
	stat, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	torn, err := os.ReadFile(path + ".torn")
	if errors.Is(err, fs.ErrNotExist) {
		torn, err = []byte{}, nil
	}
	return []any{name, stat.Size(), stat.ModTime().UnixMicro(), torn}, err
}

// yieldLines reports whether to go on.
func yieldLines(name, path string, yield func([]any, error) bool) bool {
	f, err := os.Open(path)
	if err != nil {
		return yield(nil, err)
	}
	defer f.Close()
	lines := bufio.NewReader(f)
	for start := int64(0); ; {
		line, err := lines.ReadBytes('\n')
		if errors.Is(err, io.EOF) {
			return len(line) == 0 || yield([]any{name, start, line}, nil)
		}
		if !yield([]any{name, start, line}, err) {
			return false
		}
		start += int64(len(line))
	}
}
