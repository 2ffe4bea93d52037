package document

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"os/exec"
	"strings"

	"github.com/parley/parley/internal/base/words"
)

func isPDF(data []byte) bool {
	return bytes.HasPrefix(bytes.TrimLeft(data, "\ufeff \t\r\n"), []byte("%PDF-"))
}

func readPDF(ctx context.Context, data []byte, out *markdown) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	cmd := exec.CommandContext(ctx, "pdftotext", "-layout", "-enc", "UTF-8", "-", "-")
	cmd.Stdin = bytes.NewReader(data)
	cmd.Env = []string{}
	stdout, err := cmd.StdoutPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		return problem(words.NoPDFReader)
	}
	all, _ := io.ReadAll(io.LimitReader(stdout, MaxTextBytes+1)) // what was read decides
	cancel()
	_ = cmd.Wait()
	if len(bytes.TrimSpace(all)) == 0 {
		return problem(words.NoTextInPDF)
	}
	pages := strings.Split(strings.TrimSuffix(string(all), "\f"), "\f")
	for i, page := range pages {
		if len(pages) > 1 {
			out.heading(2, fmt.Sprint("Page ", i+1))
		}
		if strings.TrimSpace(page) == "" {
			page = "[no text; the page may be a scan]"
		}
		out.paragraph(page)
	}
	out.full = out.full || len(all) > MaxTextBytes
	return nil
}
