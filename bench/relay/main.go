// Relay is the benchmarks' baseline: it passes each Telegram message to a model
// and the answer back, and syncs only what a bot that loses nothing must: a
// message before it is confirmed, beside the model call, and an answer before it is sent.
//
//	relay BOT_API_URL MODEL_URL MODEL_KEY JOURNAL
package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/url"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

var client = &http.Client{Timeout: time.Minute, Transport: &http.Transport{MaxIdleConnsPerHost: 5000}}

type message struct {
	Text string
	Chat struct{ ID int64 }
}

func main() {
	if len(os.Args) != 5 {
		log.Fatal("usage: relay BOT_API_URL MODEL_URL MODEL_KEY JOURNAL")
	}
	file, err := os.Create(os.Args[4])
	if err != nil {
		log.Fatal(err)
	}
	j := &journal{file: file}
	for offset := 0; ; {
		var updates struct {
			Result []struct {
				ID      int `json:"update_id"`
				Message message
			}
		}
		polled := telegram("getUpdates", url.Values{"offset": {fmt.Sprint(offset)}, "timeout": {"30"}})
		if err := json.Unmarshal(polled, &updates); err != nil {
			log.Fatal(err)
		}
		for _, u := range updates.Result {
			offset = u.ID + 1
			go answer(u.Message, j) // it lasts as long as the process at most
		}
		if len(updates.Result) > 0 {
			j.keep(polled)
		}
	}
}

// A journal is a file whose writers share each sync.
type journal struct {
	file    *os.File
	written atomic.Int64

	mu     sync.Mutex
	synced int64
}

// keep returns once the data is on disk.
func (j *journal) keep(data []byte) {
	if _, err := j.file.Write(data); err != nil {
		log.Fatal(err)
	}
	mine := j.written.Add(1)
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.synced >= mine {
		return
	}
	j.synced = j.written.Load()
	if err := j.file.Sync(); err != nil {
		log.Fatal(err)
	}
}

func answer(m message, j *journal) {
	text, _ := json.Marshal(m.Text) // a string always can be
	stream := post(os.Args[2]+"/chat/completions", "application/json", `{"model":"bench","stream":true,"messages":[{"role":"user","content":`+string(text)+`}]}`)
	var said strings.Builder
	for line := range bytes.Lines(stream) {
		var event struct {
			Choices []struct{ Delta struct{ Content string } }
		}
		if json.Unmarshal(bytes.TrimPrefix(line, []byte("data:")), &event) == nil && len(event.Choices) > 0 {
			said.WriteString(event.Choices[0].Delta.Content)
		}
	}
	j.keep([]byte(said.String()))
	telegram("sendMessage", url.Values{"chat_id": {fmt.Sprint(m.Chat.ID)}, "text": {said.String()}})
}

func telegram(method string, params url.Values) []byte {
	return post(os.Args[1]+"/"+method, "application/x-www-form-urlencoded", params.Encode())
}

func post(address, contentType, body string) []byte {
	req, err := http.NewRequest(http.MethodPost, address, strings.NewReader(body))
	if err != nil {
		log.Fatal(err)
	}
	req.Header = http.Header{"Content-Type": {contentType}, "Authorization": {"Bearer " + os.Args[3]}}
	resp, err := client.Do(req)
	if err != nil {
		log.Fatal(err)
	}
	reply, err := io.ReadAll(resp.Body)
	_ = resp.Body.Close()
	if err != nil || resp.StatusCode != http.StatusOK {
		log.Fatalf("HTTP %d, %v: %s", resp.StatusCode, err, reply)
	}
	return reply
}
