package mcpclient

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"io"
	"mime"
	"net/http"
	"sync/atomic"
)

// The SDK decodes the numbers of structured content as float64, which rounds
// long ids, and offers no way to the raw result. So that content passes through
// the SDK as a string, under shieldKey.
const shieldKey = "parley/json"

// shield rewrites a JSON-RPC message that has structured content, and returns any other as it is.
func shield(message []byte) []byte {
	const field = "structuredContent"
	var envelope, result map[string]json.RawMessage
	if !bytes.Contains(message, []byte(field)) || json.Unmarshal(message, &envelope) != nil || json.Unmarshal(envelope["result"], &result) != nil {
		return message
	}
	var content bytes.Buffer
	if json.Compact(&content, result[field]) != nil || content.String() == "null" {
		return message
	}
	// All of it came from JSON.
	result[field], _ = json.Marshal(map[string]string{shieldKey: content.String()})
	envelope["result"], _ = json.Marshal(result)
	shielded, _ := json.Marshal(envelope)
	return shielded
}

// unshield returns structured content as the server wrote it, or nil if there is none.
func unshield(content any) json.RawMessage {
	if content == nil {
		return nil
	}
	wrapper, _ := content.(map[string]any)
	if exact, ok := wrapper[shieldKey].(string); ok {
		return json.RawMessage(exact)
	}
	decoded, _ := json.Marshal(content) // it came from JSON
	return decoded
}

// shieldBody shields the messages of a response as they are read.
func shieldBody(resp *http.Response) *http.Response {
	switch kind, _, _ := mime.ParseMediaType(resp.Header.Get("Content-Type")); kind {
	case "application/json":
		resp.Body = rewriting(resp.Body, scanAll, shield)
	case "text/event-stream":
		resp.Body = rewriting(resp.Body, scanEvents, shieldEvent)
	}
	return resp
}

// A rewriter reads a stream piece by piece, and gives what rewrite makes of each.
type rewriter struct {
	io.Closer
	pieces  *bufio.Scanner
	rewrite func([]byte) []byte
	rest    []byte
	// ended means that the stream was read to its end.
	ended atomic.Bool
}

func rewriting(stream io.ReadCloser, split bufio.SplitFunc, rewrite func([]byte) []byte) *rewriter {
	pieces := bufio.NewScanner(stream)
	pieces.Buffer(nil, maxMessageBytes)
	pieces.Split(split)
	return &rewriter{Closer: stream, pieces: pieces, rewrite: rewrite}
}

func (r *rewriter) Read(p []byte) (int, error) {
	for len(r.rest) == 0 {
		if !r.pieces.Scan() {
			r.ended.Store(r.pieces.Err() == nil)
			return 0, cmp.Or(r.pieces.Err(), io.EOF)
		}
		r.rest = r.rewrite(r.pieces.Bytes())
	}
	n := copy(p, r.rest)
	r.rest = r.rest[n:]
	return n, nil
}

func scanAll(data []byte, atEOF bool) (int, []byte, error) {
	if !atEOF || len(data) == 0 {
		return 0, nil, nil
	}
	return len(data), data, nil
}

// scanEvents splits a stream after each empty line.
func scanEvents(data []byte, atEOF bool) (int, []byte, error) {
	end := 0
	for line := range bytes.Lines(data) {
		end += len(line)
		if string(line) == "\n" || string(line) == "\r\n" {
			return end, data[:end], nil
		}
	}
	return scanAll(data, atEOF)
}

func shieldEvent(event []byte) []byte {
	var message, otherLines []byte
	for line := range bytes.Lines(event) {
		if data, ok := bytes.CutPrefix(line, []byte("data:")); ok {
			message = append(message, data...)
		} else {
			otherLines = append(otherLines, line...)
		}
	}
	shielded := shield(message)
	if bytes.Equal(shielded, message) {
		return event
	}
	return bytes.Join([][]byte{[]byte("data: "), shielded, []byte("\n"), otherLines}, nil)
}
