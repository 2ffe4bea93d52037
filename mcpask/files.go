package mcpask

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"mime"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/parley/parley/agent"
	"github.com/parley/parley/internal/base/text"
	"github.com/parley/parley/internal/store"
	"github.com/parley/parley/internal/transport/mcphttp"
	"github.com/parley/parley/sessions"
)

const (
	fileScheme     = "parley://files/"
	maxAttachments = 30
	maxSentBytes   = 20 << 20
	// embeddedBytes is how much of an answer's files comes with it. The rest are links.
	embeddedBytes = 256 << 10
)

// Files holds each conversation's files.
type Files interface {
	// Add saves a file in a folder, under a name that no other has, and returns its path.
	Add(conversation, folder, name string, data []byte) (saved string, err error)
	Read(conversation, name string, limit int) ([]byte, error)
}

type attachment struct {
	Name     string `json:"name" jsonschema:"The file's name, with its extension."`
	Data     string `json:"data,omitempty" jsonschema:"The content in base64."`
	Text     string `json:"text,omitempty" jsonschema:"The content of a text file, instead of data."`
	MIMEType string `json:"mimeType,omitempty" jsonschema:"Not needed: the content decides."`
}

func (a attachment) content(limit int) ([]byte, error) {
	if (a.Data == "") == (a.Text == "") {
		return nil, errors.New(`needs either "data" or "text"`)
	}
	data := []byte(a.Text)
	if a.Data != "" {
		var err error
		data, err = base64.RawStdEncoding.DecodeString(strings.TrimRight(a.Data, "=\r\n"))
		if err != nil {
			return nil, errors.New(`has "data" that is not base64; plain text goes in "text"`)
		}
	}
	if len(data) > limit {
		return nil, fmt.Errorf("is over the limit of %s (limits.attachmentBytes)", text.Size(limit))
	}
	return data, nil
}

// attach saves a message's files in its workspace, once all are known to be good.
func (s *Server) attach(conversation string, given []attachment) (saved []agent.Attachment, err error) {
	if len(given) > maxAttachments || len(given) > 0 && s.options.Files == nil {
		return nil, fmt.Errorf("a message may have %d attachments at most", maxAttachments)
	}
	contents := make([][]byte, len(given))
	for i, a := range given {
		contents[i], err = a.content(s.options.Agent.Limits().AttachmentBytes)
		if err != nil {
			return nil, fmt.Errorf("the attachment %q %w", text.Line(a.Name, 100), err)
		}
	}
	for i, a := range given {
		file, err := s.options.Files.Add(conversation, "attachments", a.Name, contents[i])
		if err != nil {
			s.options.Logger.Error("an attachment could not be stored", "err", err)
			return nil, errors.New(agent.Explain(err, ""))
		}
		saved = append(saved, agent.Attachment{Name: path.Base(file), Path: file})
	}
	return saved, nil
}

type sentFile struct {
	Name     string `json:"name"`
	URI      string `json:"uri,omitempty" jsonschema:"For resources/read."`
	MIMEType string `json:"mimeType,omitempty"`
	Size     int    `json:"size,omitempty"`
	Error    string `json:"error,omitempty" jsonschema:"Why the file can no longer be read."`
}

// fileURI names a file within the caller's own sessions, so that no URI leads to anyone else's.
func fileURI(sessionID, file string) string {
	escape := func(s string) string { return strings.ReplaceAll(url.QueryEscape(s), "+", "%20") }
	return fileScheme + escape(sessionID) + "/" + escape(file)
}

// withFiles adds the files of a finished turn to its output, and returns the result's content if there are any.
func (s *Server) withFiles(ctx context.Context, req mcp.Request, out *askOutput, files []string) []mcp.Content {
	if len(files) == 0 {
		return nil
	}
	conversation, unknown := s.ownSession(ctx, req, out.SessionID)
	var blocks []mcp.Content
	room := embeddedBytes
	for _, file := range files {
		data, err := []byte(nil), unknown
		if err == nil {
			data, err = s.options.Files.Read(conversation, file, maxSentBytes)
		}
		if err != nil {
			out.Files = append(out.Files, sentFile{Name: path.Base(file), Error: err.Error()})
			continue
		}
		resource := resourceOf(fileURI(out.SessionID, file), file, data)
		out.Files = append(out.Files, sentFile{Name: path.Base(file), URI: resource.URI, MIMEType: resource.MIMEType, Size: len(data)})
		if len(data) > room {
			blocks = append(blocks, &mcp.ResourceLink{URI: resource.URI, Name: path.Base(file), MIMEType: resource.MIMEType, Size: new(int64(len(data)))})
			continue
		}
		room -= len(data)
		blocks = append(blocks, &mcp.EmbeddedResource{Resource: resource})
	}
	return append([]mcp.Content{&mcp.TextContent{Text: text.JSON(*out)}}, blocks...)
}

func resourceOf(uri, file string, data []byte) *mcp.ResourceContents {
	sniffed := http.DetectContentType(data)
	resource := &mcp.ResourceContents{URI: uri, MIMEType: mime.TypeByExtension(path.Ext(file))}
	if resource.MIMEType == "" {
		resource.MIMEType = sniffed
	}
	if len(data) > 0 && strings.HasPrefix(sniffed, "text/") && utf8.Valid(data) {
		resource.Text = string(data)
	} else {
		resource.Blob = data
	}
	return resource
}

var errNoSession = errors.New("its session is gone")

// ownSession returns the conversation that the caller's next message with this id would join.
func (s *Server) ownSession(ctx context.Context, req mcp.Request, id string) (string, error) {
	known, err := s.options.History.WithID(ctx, channel, id)
	if err != nil {
		return "", s.unavailable(err)
	}
	person := mcphttp.From(req).Caller.Person
	i := slices.IndexFunc(known, func(session store.Session) bool { return session.Owner == person })
	if i < 0 && isOwner(req) {
		i = slices.IndexFunc(known, func(session store.Session) bool { return session.Owner == "" })
	}
	if i < 0 || s.options.Files == nil {
		return "", errNoSession
	}
	return known[i].Name, nil
}

// readFile serves a file that the assistant has sent in one of the caller's sessions, and no other.
func (s *Server) readFile(ctx context.Context, req *mcp.ReadResourceRequest) (*mcp.ReadResourceResult, error) {
	uri := req.Params.URI
	escapedID, escapedFile, _ := strings.Cut(strings.TrimPrefix(uri, fileScheme), "/")
	id, badID := url.PathUnescape(escapedID)
	file, badFile := url.PathUnescape(escapedFile)
	if badID != nil || badFile != nil {
		return nil, mcp.ResourceNotFoundError(uri)
	}
	conversation, err := s.ownSession(ctx, req, id)
	if err != nil || !s.wasSent(conversation, file) {
		return nil, mcp.ResourceNotFoundError(uri)
	}
	data, err := s.options.Files.Read(conversation, file, maxSentBytes)
	if err != nil {
		return nil, mcp.ResourceNotFoundError(uri)
	}
	return &mcp.ReadResourceResult{Contents: []*mcp.ResourceContents{resourceOf(uri, file, data)}}, nil
}

func (s *Server) wasSent(conversation, file string) bool {
	for line, err := range s.options.History.Logs.Backward(conversation, 0) {
		if err == nil && line.Subtype == sessions.SubtypeSent && line.Message.Content.Text() == file {
			return true
		}
	}
	return false
}
