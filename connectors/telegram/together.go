package telegram

import (
	"cmp"
	"strings"

	"github.com/parley/parley/connectors"
	"github.com/parley/parley/internal/base/text"
)

// One press of Send can make several messages: an album, a long paste that the
// app cuts up, or forwards with a comment.
const (
	togetherSeconds = 2
	// pasteCutAbove is the length of a message that may be the start of a longer text.
	pasteCutAbove = 3900
	forwardBatch  = "forward"
)

// A lastMessage is what is remembered of each sender's latest.
type lastMessage struct {
	id, date                  int64
	batch                     string
	addressed, cut, forwarded bool
}

// relate marks a message that belongs with its sender's previous one. unsent
// are the earlier messages of this poll, which can still be marked too.
func (p *Platform) relate(m *message, in *connectors.Incoming, unsent []*connectors.Incoming) {
	sender := in.Chat + "/" + in.Topic + "/" + in.User
	last, known := p.latest.Peek(sender)
	p.latest.Remove(sender)
	follows := known && m.ID > last.id && m.Date-last.date <= togetherSeconds
	forwarded := m.Forward != nil
	command := strings.HasPrefix(in.Text, "/")
	cut := !forwarded && text.UTF16Length(m.Text) > pasteCutAbove && (in.Addressed || !in.Group || follows && last.cut)
	switch {
	case follows && forwarded:
		in.Batch = cmp.Or(last.batch, forwardBatch)
		in.Addressed = in.Addressed || last.addressed
		if last.batch == "" {
			joinComment(id(last.id), in, unsent)
		}
	case forwarded:
		in.Batch = forwardBatch
	case follows && !command && last.cut && m.Text != "":
		in.Batch, in.Addressed = last.batch, true
	case follows && !command && last.forwarded && m.MediaGroup == "":
		in.Batch = last.batch
	case cut:
		in.Batch = "paste" + in.ID
	default:
		in.Batch = m.MediaGroup
	}
	if !command || cut {
		p.latest.Add(sender, lastMessage{m.ID, m.Date, in.Batch, in.Addressed, cut, forwarded})
	}
}

// joinComment puts a comment in its forward's batch, or else has the forward take over its turn.
func joinComment(commentID string, forward *connectors.Incoming, unsent []*connectors.Incoming) {
	for _, in := range unsent {
		if in != nil && in.Chat == forward.Chat && in.ID == commentID && in.Edit == "" {
			in.Batch = forward.Batch
			return
		}
	}
	forward.Completes = commentID
}
