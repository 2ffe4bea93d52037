package wire

import (
	"cmp"
	"encoding/json"
	"strings"

	"github.com/parley/parley/agent/model"
	"github.com/parley/parley/sessions"
)

// A Block is a content block of Anthropic's Messages API, which the claude
// command speaks too.
type Block struct {
	Type      string          `json:"type"`
	Text      string          `json:"text,omitempty"`
	Source    *source         `json:"source,omitempty"`
	ID        string          `json:"id,omitempty"`
	Name      string          `json:"name,omitempty"`
	Input     json.RawMessage `json:"input,omitempty"`
	ToolUseID string          `json:"tool_use_id,omitempty"`
	Content   string          `json:"content,omitempty"`
	IsError   bool            `json:"is_error,omitempty"`
	// Thinking is a pointer because an empty one must be sent back too.
	Thinking     *string         `json:"thinking,omitempty"`
	Signature    string          `json:"signature,omitempty"`
	Data         string          `json:"data,omitempty"`
	CacheControl json.RawMessage `json:"cache_control,omitempty"`
}

type source struct {
	Type      string `json:"type"`
	MediaType string `json:"media_type"`
	Data      []byte `json:"data"`
}

// Blocks converts a message's content.
func Blocks(content sessions.Content) (blocks []Block) {
	for _, b := range content {
		block := Block{Type: b.Type, Text: b.Text, ID: b.ID, Name: b.Name, Input: b.Input, ToolUseID: b.ToolUseID, Content: b.Content.Text(), IsError: b.IsError}
		if b.Data != nil {
			block.Source = &source{"base64", b.MediaType, b.Data}
		}
		if b.Type != sessions.BlockReasoning || json.Unmarshal(b.Opaque, &block) == nil && strings.HasSuffix(block.Type, "thinking") {
			blocks = append(blocks, block)
		}
	}
	return blocks
}

// A Message gathers the events of a Messages stream.
type Message struct {
	OnText func(soFar string)

	text       strings.Builder
	blocks     []*partialBlock
	usage      usage
	charges    Charges
	model      string
	stopReason string
	stopped    bool
}

type partialBlock struct {
	Block
	index int
	body  strings.Builder // the text, thinking or input that came in deltas
}

type usage struct {
	Input      int `json:"input_tokens"`
	Output     int `json:"output_tokens"`
	CacheRead  int `json:"cache_read_input_tokens"`
	CacheWrite int `json:"cache_creation_input_tokens"`
}

// Add takes one event, or a whole message from a service that does not stream.
func (m *Message) Add(data []byte) error {
	var e struct {
		Type    string
		Index   int
		Message struct {
			Model string
			Usage usage
		}
		Usage struct {
			usage
			Charges
		}
		Block      json.RawMessage   `json:"content_block"`
		Content    []json.RawMessage `json:"content"`
		StopReason string            `json:"stop_reason"`
		Delta      struct {
			Text, Thinking, Signature string
			JSON                      string `json:"partial_json"`
			StopReason                string `json:"stop_reason"`
		}
	}
	if err := json.Unmarshal(data, &e); err != nil && data[0] == '{' {
		return &model.Error{Message: "the reply could not be read"}
	}
	// Counts are cumulative, and each event may leave some out.
	u := &m.usage
	v := cmp.Or(e.Usage.usage, e.Message.Usage)
	u.Input = cmp.Or(v.Input, u.Input)
	u.Output = cmp.Or(v.Output, u.Output)
	u.CacheRead = cmp.Or(v.CacheRead, u.CacheRead)
	u.CacheWrite = cmp.Or(v.CacheWrite, u.CacheWrite)
	if e.Usage.Bill(0).Stated {
		m.charges = e.Usage.Charges
	}
	m.model = cmp.Or(e.Message.Model, m.model)
	m.stopReason = cmp.Or(e.Delta.StopReason, e.StopReason, m.stopReason)
	switch e.Type {
	case "error":
		return Classify(0, nil, data)
	case "message":
		for i, block := range e.Content {
			m.start(i, block)
		}
		m.stopped = true
	case "message_stop":
		m.stopped = true
	case "content_block_start":
		m.start(e.Index, e.Block)
	case "content_block_delta":
		b := m.block(e.Index)
		b.Signature += e.Delta.Signature
		b.body.WriteString(e.Delta.Text + e.Delta.Thinking + e.Delta.JSON)
		m.show(e.Delta.Text)
	}
	return nil
}

func (m *Message) start(index int, raw json.RawMessage) {
	b := &partialBlock{index: index}
	_ = json.Unmarshal(raw, &b.Block) // a server tool's block may not fit, and is not kept
	m.blocks = append(m.blocks, b)
	m.show(b.Text)
}

func (m *Message) block(index int) *partialBlock {
	for i := len(m.blocks) - 1; i >= 0; i-- {
		if m.blocks[i].index == index {
			return m.blocks[i]
		}
	}
	m.start(index, json.RawMessage(`{"type":"text"}`))
	return m.blocks[len(m.blocks)-1]
}

func (m *Message) show(more string) {
	if more != "" {
		m.text.WriteString(more)
		m.OnText(m.text.String())
	}
}

// Text returns the text so far.
func (m *Message) Text() string { return m.text.String() }

// Ended reports whether the message is complete.
func (m *Message) Ended() bool { return m.stopped || m.stopReason != "" }

// Cut reports whether a limit ended the message.
func (m *Message) Cut() bool {
	ending := endingOf(m.stopReason)
	return ending == outputLimit || ending == contextFull
}

// Filtered reports whether a content filter ended the message.
func (m *Message) Filtered() bool { return endingOf(m.stopReason) == filtered }

// Usage returns the counts so far.
func (m *Message) Usage() sessions.Usage {
	u := m.usage
	return sessions.Usage{Input: u.Input + u.CacheRead + u.CacheWrite, Output: u.Output, Cached: u.CacheRead}
}

// Bill returns what has been said of the cost so far.
func (m *Message) Bill() model.Bill { return m.charges.Bill(m.usage.CacheWrite) }

// Model names the model that answers.
func (m *Message) Model() string { return m.model }

// Response returns the finished message.
func (m *Message) Response() (model.Response, error) {
	resp := model.Response{Usage: m.Usage(), Bill: m.Bill()}
	if !m.Ended() {
		return resp, ErrCutOff
	}
	for _, b := range m.blocks {
		switch b.Type {
		case "text":
			resp.Content = append(resp.Content, sessions.Text(b.Text+b.body.String())...)
		case "tool_use":
			input := cmp.Or(b.body.String(), string(b.Input))
			resp.Content = append(resp.Content, sessions.Block{Type: sessions.BlockToolUse, ID: b.ID, Name: b.Name, Input: json.RawMessage(input)})
		case "thinking", "redacted_thinking":
			if b.Type == "thinking" {
				b.Thinking = new(*cmp.Or(b.Thinking, new("")) + b.body.String())
			}
			opaque, _ := json.Marshal(b.Block) // it came from JSON
			resp.Content = append(resp.Content, sessions.Block{Type: sessions.BlockReasoning, Opaque: opaque})
		}
	}
	return End(resp, m.stopReason)
}

// Unfinished returns what a message that broke off has used. Its output is counted
// only at the end, so the text stands in for that.
func (m *Message) Unfinished() model.Response {
	resp := model.Response{Usage: m.Usage(), Bill: m.Bill()}
	if resp.Usage.Input > 0 {
		resp.Usage.Output = max(resp.Usage.Output, m.text.Len()/4)
	}
	return resp
}
