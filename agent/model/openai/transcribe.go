package openai

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"mime/multipart"
	"net/http"
	"strings"
	"time"

	"github.com/parley/parley/agent/model"
	"github.com/parley/parley/agent/model/internal/wire"
	"github.com/parley/parley/internal/base/money"
	"github.com/parley/parley/internal/transport/outbound"
)

var transcriptionClient = outbound.Client("")

// A statusError is the status of an answer that has no transcript.
type statusError string

func (s statusError) Error() string { return "the transcription service answered " + string(s) }

// Transcribe turns a recording into text. The name's extension gives its format.
// With no model named it asks for OpenAI's current one, and then for the one
// that the services which copy OpenAI know.
func Transcribe(ctx context.Context, o model.Options, name string, audio []byte) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, 3*time.Minute)
	defer cancel()
	if o.Model != "" {
		return transcribe(ctx, o, name, audio)
	}
	o.Model = "gpt-transcribe"
	heard, err := transcribe(ctx, o, name, audio)
	if !errors.As(err, new(statusError)) {
		return heard, err
	}
	o.Model = "whisper-1"
	return transcribe(ctx, o, name, audio)
}

func transcribe(ctx context.Context, o model.Options, name string, audio []byte) (string, error) {
	var body bytes.Buffer
	form := multipart.NewWriter(&body)
	file, err := form.CreateFormFile("file", name)
	if err == nil {
		_, err = file.Write(audio)
	}
	if err := errors.Join(err, form.WriteField("model", o.Model), form.Close()); err != nil {
		return "", err
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, o.BaseURL+"/audio/transcriptions", &body)
	if err != nil {
		return "", err
	}
	req.Header = wire.Bearer(o.APIKey)
	req.Header.Set("Content-Type", form.FormDataContentType())
	resp, err := transcriptionClient.Do(req)
	if err != nil {
		return "", errors.New("the transcription service failed: " + outbound.Explain(err))
	}
	defer resp.Body.Close()
	var reply transcript
	if resp.StatusCode != http.StatusOK || json.NewDecoder(io.LimitReader(resp.Body, 1<<20)).Decode(&reply) != nil {
		return "", statusError(resp.Status)
	}
	money.Report(ctx, reply.use(audio))
	if strings.TrimSpace(reply.Text) == "" {
		return "", errors.New("no words could be heard in it")
	}
	return reply.Text, nil
}

type transcript struct {
	Text  string
	Usage json.RawMessage
}

// use estimates what the service does not say: the length from the size of a
// voice message, and the tokens from the length and the text.
func (t transcript) use(audio []byte) money.Use {
	const bytesPerSecond, tokensPerSecond = 4000, 17
	var said struct {
		Input   int     `json:"input_tokens"`
		Output  int     `json:"output_tokens"`
		Seconds float64 `json:"seconds"`
	}
	_ = json.Unmarshal(t.Usage, &said) // not every service has it
	seconds := cmp.Or(said.Seconds, float64(len(audio))/bytesPerSecond)
	return money.Use{Input: cmp.Or(said.Input, int(seconds*tokensPerSecond)), Output: cmp.Or(said.Output, len(t.Text)/4), Seconds: seconds}
}
