package web

import (
	"errors"
	"io"
	"mime"
	"mime/multipart"
	"net/http"
	"net/url"
	"path"
	"strings"
	"time"

	"github.com/a-h/templ"

	"github.com/parley/parley/agent"
	"github.com/parley/parley/internal/base/text"
	"github.com/parley/parley/internal/base/words"
	"github.com/parley/parley/toolcenter/workspace"
)

const (
	maxUploads = 30
	// uploadTime takes the place of the port's own deadline for reading a request.
	uploadTime = 30 * time.Minute
)

func (c *Console) bodyLimit(r *http.Request) int64 {
	limits := c.options.Agent.Limits()
	if r.URL.Path == "/chat/send" {
		return int64(limits.RequestBytes) + maxUploads*int64(limits.AttachmentBytes)
	}
	return int64(limits.RequestBytes)
}

// parseUploads puts large files in the temporary folder.
func parseUploads(r request) error {
	_ = http.NewResponseController(r.w).SetReadDeadline(time.Now().Add(uploadTime)) // else the shorter one holds
	if err := r.ParseMultipartForm(1 << 20); !errors.Is(err, http.ErrNotMultipart) {
		return err
	}
	return nil
}

// saveUploads saves none unless all are within the limits.
func (c *Console) saveUploads(r request, to chat) (attachments []agent.Attachment, err error) {
	if r.MultipartForm == nil {
		return nil, nil
	}
	uploads := r.MultipartForm.File["files"]
	if len(uploads) > maxUploads {
		return nil, errors.New(words.TooManyFiles.In(r.caller.Language, maxUploads))
	}
	for _, upload := range uploads {
		if limit := c.options.Agent.Limits().AttachmentBytes; upload.Size > int64(limit) {
			return nil, r.refuse("%s is over the limit of %s (limits.attachmentBytes).", "%s 超过 %s 的上限（limits.attachmentBytes）。", upload.Filename, text.Size(limit))
		}
	}
	for _, upload := range uploads {
		data, err := contentOf(upload)
		if err != nil {
			return nil, err
		}
		saved, err := c.options.Workspaces.Add(to.caller.Conversation, "attachments", upload.Filename, data)
		if err != nil {
			return nil, err
		}
		attachments = append(attachments, agent.Attachment{Name: upload.Filename, Path: saved})
	}
	return attachments, nil
}

func contentOf(upload *multipart.FileHeader) ([]byte, error) {
	f, err := upload.Open()
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return io.ReadAll(f)
}

func download(w http.ResponseWriter, name string) {
	w.Header().Set("Content-Type", "application/octet-stream")
	w.Header().Set("Content-Disposition", mime.FormatMediaType("attachment", map[string]string{"filename": name}))
}

// pictureTypes can hold no script.
var pictureTypes = map[string]string{".png": "image/png", ".jpg": "image/jpeg", ".jpeg": "image/jpeg", ".gif": "image/gif", ".webp": "image/webp"}

func pictureType(name string) string { return pictureTypes[strings.ToLower(path.Ext(name))] }

func (c *Console) file(r request) (templ.Component, error) {
	chat, err := c.chatOf(r)
	if err != nil {
		return nil, err
	}
	name := r.field("path")
	data, err := c.options.Workspaces.Read(chat.caller.Conversation, name, workspace.MaxFileBytes)
	if err != nil {
		return nil, err
	}
	download(r.w, path.Base(name))
	if kind := pictureType(name); kind != "" {
		r.w.Header().Set("Content-Type", kind)
	}
	_, _ = r.w.Write(data) // the browser reports a broken download
	return nil, nil
}

func fileURL(chatID, name string) string {
	return chatURL("/chat/file", chatID) + "&path=" + url.QueryEscape(name)
}

// localFiles gives a link to a sent file its address. With no chatID the reader has no right to it.
func localFiles(chatID string, sent []string) func(target string) string {
	return func(target string) string {
		for _, kept := range sent {
			if chatID != "" && (target == fileURL(chatID, kept) || copyOf(target, sent) == kept) {
				return fileURL(chatID, kept)
			}
		}
		return ""
	}
}
