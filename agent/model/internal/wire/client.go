// Package wire has what the providers share: posting a request and reading its
// stream, classifying failures, and adapting tool schemas. It calls only the
// service that it is given, and stores nothing.
package wire

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"io"
	"maps"
	"net/http"
	"net/http/httptrace"
	"slices"
	"sync/atomic"
	"time"

	"github.com/parley/parley/agent/model"
	"github.com/parley/parley/internal/transport/outbound"
	"github.com/parley/parley/sessions"
)

const (
	maxStreamBytes = 64 << 20
	maxEventBytes  = 8 << 20
	maxCallTime    = time.Hour
	// Keep-alives with no content stretch the stall timeout this many times at most.
	keepAliveStretch = 4
)

var (
	client     = outbound.Client("")
	errStalled = &model.Error{Message: "the provider stopped responding"}

	// ErrCutOff is a stream that ended before the provider said it was done.
	ErrCutOff = &model.Error{Message: "the reply broke off before its end"}
)

// Post sends body as JSON, with any tools from [EncodeTools], and passes each event of the reply to onEvent. A
// reply that is one JSON document counts as one event.
func Post[Body any](ctx context.Context, o model.Options, path string, header http.Header, body Body, tools json.RawMessage, onEvent func(data []byte) error) error {
	payload, err := encode(body, tools, o.Extra)
	if err != nil {
		return &model.Error{Failure: model.Refused, Message: err.Error()}
	}
	callCtx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	stall := cmp.Or(o.Stall, 2*time.Minute)
	watchdog := time.AfterFunc(stall, func() { cancel(errStalled) })
	defer watchdog.Stop()

	req, err := http.NewRequestWithContext(callCtx, http.MethodPost, o.BaseURL+path, bytes.NewReader(payload))
	if err != nil {
		return &model.Error{Failure: model.Denied, Message: "the base URL is not valid"}
	}
	req.Header = header
	req.Header.Set("Content-Type", "application/json")
	for name, value := range o.Headers {
		req.Header.Set(name, value)
	}
	started := time.Now()
	lastContent := started
	err = exchange(req, func(data []byte) error {
		now := time.Now()
		if data != nil && !bytes.Contains(data[:min(len(data), 20)], []byte(`"ping"`)) {
			lastContent = now
		}
		if now.Sub(lastContent) < keepAliveStretch*stall && now.Sub(started) < maxCallTime {
			watchdog.Reset(stall)
		}
		if data == nil {
			return nil
		}
		return onEvent(data)
	})
	var classified *model.Error
	switch {
	case err == nil, errors.As(err, &classified):
		return err
	case callCtx.Err() != nil:
		return context.Cause(callCtx)
	}
	return &model.Error{Message: outbound.Explain(err)}
}

func encode[Body any](body Body, tools json.RawMessage, extra map[string]json.RawMessage) ([]byte, error) {
	payload, err := json.Marshal(body)
	if err != nil {
		return nil, err
	}
	if tools != nil { // as a field of the body they would be parsed again
		payload = slices.Concat(payload[:len(payload)-1], []byte(`,"tools":`), tools, []byte("}"))
	}
	if len(extra) == 0 {
		return payload, nil
	}
	var fields map[string]json.RawMessage
	if err := json.Unmarshal(payload, &fields); err != nil {
		return nil, err
	}
	maps.Copy(fields, extra)
	return json.Marshal(fields)
}

// exchange calls onEvent with nil for a line that only shows the provider is alive.
func exchange(req *http.Request, onEvent func(data []byte) error) error {
	resp, err := send(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if resp.StatusCode/100 != 2 {
		body, _ := io.ReadAll(io.LimitReader(resp.Body, 64<<10)) // the status is enough to go on
		return Classify(resp.StatusCode, resp.Header, body)
	}
	return ReadEvents(resp.Body, onEvent)
}

// send tries once more if a kept connection fails before any answer, since some
// servers close one that they offered to keep.
func send(req *http.Request) (*http.Response, error) {
	var reused atomic.Bool
	trace := &httptrace.ClientTrace{GotConn: func(c httptrace.GotConnInfo) { reused.Store(c.Reused) }}
	resp, err := client.Do(req.WithContext(httptrace.WithClientTrace(req.Context(), trace)))
	if err == nil || !reused.Load() || req.Context().Err() != nil {
		return resp, err
	}
	req.Body, err = req.GetBody()
	if err != nil {
		return nil, err
	}
	return client.Do(req)
}

// ReadEvents reads server-sent events. It also takes events that no blank line
// separates, and a body that is plain JSON.
func ReadEvents(r io.Reader, onEvent func(data []byte) error) error {
	lines := bufio.NewScanner(io.LimitReader(r, maxStreamBytes))
	lines.Buffer(make([]byte, 1024), maxEventBytes)
	var event []byte
	first := true
	plain := false
	flush := func() error {
		data := bytes.TrimSpace(event)
		event = event[:0]
		if len(data) == 0 {
			return onEvent(nil)
		}
		return onEvent(data)
	}
	for lines.Scan() {
		line := bytes.TrimPrefix(lines.Bytes(), []byte("\ufeff"))
		if trimmed := bytes.TrimSpace(line); first && len(trimmed) > 0 {
			first = false
			plain = trimmed[0] == '{'
		}
		data, isData := bytes.CutPrefix(line, []byte("data:"))
		var err error
		switch {
		case plain:
			event = append(event, line...)
		case isData:
			if len(event) > 0 && json.Valid(event) {
				err = flush()
			}
			event = append(append(event, data...), '\n')
		case len(line) == 0:
			err = flush()
		}
		if err != nil {
			return err
		}
	}
	if err := lines.Err(); err != nil {
		return err
	}
	return flush()
}

// DataURL writes an image or document block as a data: URL.
func DataURL(b sessions.Block) string {
	return "data:" + b.MediaType + ";base64," + base64.StdEncoding.EncodeToString(b.Data)
}

// Bearer makes the headers of a request with a bearer key, if there is one.
func Bearer(key string) http.Header {
	if key == "" {
		return http.Header{}
	}
	return http.Header{"Authorization": {"Bearer " + key}}
}
