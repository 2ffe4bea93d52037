package embedding

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"

	"github.com/parley/parley/internal/base/text"
	"github.com/parley/parley/internal/config"
	"github.com/parley/parley/internal/transport/outbound"
)

const maxReplyBytes = 16 << 20

var (
	client = outbound.Client("")

	errGarbled = errors.New("the answer does not hold one embedding for each text")
)

// A statusError is an answer other than 200.
type statusError struct {
	status int
	body   string
}

func (e statusError) Error() string { return fmt.Sprintf("HTTP %d: %s", e.status, e.body) }

// mayBeTheText reports whether a failure could be due to what was sent. llama.cpp answers 500 to a long text.
func mayBeTheText(err error) bool {
	e, _ := errors.AsType[statusError](err)
	switch e.status {
	case http.StatusBadRequest, http.StatusRequestEntityTooLarge, http.StatusUnprocessableEntity, http.StatusInternalServerError:
		return true
	}
	return false
}

type request struct {
	Model  string   `json:"model"`
	Input  []string `json:"input"`
	Format string   `json:"encoding_format"`
}

type reply struct {
	Data []struct {
		Index     *int      `json:"index"`
		Embedding []float64 `json:"embedding"`
	} `json:"data"`
	Usage struct {
		Prompt int `json:"prompt_tokens"`
		Total  int `json:"total_tokens"`
	} `json:"usage"`
}

// post returns a vector for each text, and the tokens that they cost.
func post(ctx context.Context, c *config.Embeddings, texts []string) (_ []Vector, tokens int, err error) {
	body, err := json.Marshal(request{c.Model, texts, "float"})
	if err != nil {
		return nil, 0, err
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, c.BaseURL+"/embeddings", bytes.NewReader(body))
	if err != nil {
		return nil, 0, err
	}
	req.Header.Set("Content-Type", "application/json")
	if c.APIKey != "" {
		req.Header.Set("Authorization", "Bearer "+c.APIKey)
	}
	resp, err := client.Do(req)
	if err != nil {
		return nil, 0, errors.New(outbound.Explain(err))
	}
	defer resp.Body.Close()
	body, err = io.ReadAll(io.LimitReader(resp.Body, maxReplyBytes))
	if err != nil {
		return nil, 0, errors.New(outbound.Explain(err))
	}
	if resp.StatusCode != http.StatusOK {
		return nil, 0, statusError{resp.StatusCode, text.Line(string(body), 400)}
	}
	return readReply(body, len(texts))
}

// readReply puts the vectors in the order of the texts.
func readReply(body []byte, texts int) (_ []Vector, tokens int, err error) {
	var r reply
	if json.Unmarshal(body, &r) != nil || len(r.Data) != texts {
		return nil, 0, errGarbled
	}
	vectors := make([]Vector, texts)
	for i, item := range r.Data {
		if item.Index != nil {
			i = *item.Index
		}
		if i < 0 || i >= len(vectors) || vectors[i] != nil || len(item.Embedding) == 0 {
			return nil, 0, errGarbled
		}
		vectors[i] = quantise(item.Embedding)
	}
	return vectors, cmp.Or(r.Usage.Prompt, r.Usage.Total), nil
}
