package hooks

import (
	"encoding/json"
	"errors"
	"mime"
	"net/url"
	"strings"

	"github.com/parley/parley/internal/base/text"
)

// readBody returns a request's body as text, and a form's "payload" in place of
// the form. curl calls any body a form, so one that is JSON is taken as that.
func readBody(data []byte, contentType string) (string, error) {
	kind, parameters, _ := mime.ParseMediaType(contentType) // without one it is text
	body := string(text.Decode(data))
	if charset := parameters["charset"]; charset != "" {
		var err error
		body, err = text.DecodeAs(data, charset)
		if err != nil {
			return "", err
		}
	}
	if kind == "application/x-www-form-urlencoded" && !json.Valid([]byte(body)) {
		form, err := url.ParseQuery(body)
		switch {
		case err != nil:
		case form.Has("payload"):
			body = form.Get("payload")
		case form.Has("text"):
			body = text.ReadableJSON(firstValues(form), "")
		}
	}
	if strings.TrimSpace(body) == "" {
		return "", errors.New("the body is empty")
	}
	if strings.ContainsRune(body, 0) {
		return "", errors.New("the body is not text")
	}
	return body, nil
}

func firstValues(form url.Values) map[string]string {
	fields := map[string]string{}
	for name := range form {
		fields[name] = form.Get(name)
	}
	return fields
}

// postOf returns what a chat is shown of a body: its "text", or all of it.
func postOf(body string) string {
	var fields struct {
		Text string `json:"text"`
	}
	switch {
	case json.Unmarshal([]byte(body), &fields) == nil && strings.TrimSpace(fields.Text) != "":
		return fields.Text
	case json.Valid([]byte(body)) && len(body) < shownBytes-100: // a longer one goes as a file
		return text.Fence("json", strings.TrimSpace(body))
	}
	return body
}
