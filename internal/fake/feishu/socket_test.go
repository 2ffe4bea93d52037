package feishutest

import (
	"context"
	"strings"
	"sync"
	"testing"
	"time"

	larkcore "github.com/larksuite/oapi-sdk-go/v3/core"
	"github.com/larksuite/oapi-sdk-go/v3/event/dispatcher"
	larkim "github.com/larksuite/oapi-sdk-go/v3/service/im/v1"
	larkws "github.com/larksuite/oapi-sdk-go/v3/ws"
)

// Parley has a client of its own, so the fake is held to the official one here.
func TestTheSDKsClientTakesAndAcknowledgesEvents(t *testing.T) {
	fake := New("cli_test")
	defer fake.Close()
	heard := make(chan string, 1)
	events := dispatcher.NewEventDispatcher("", "").OnP2MessageReceiveV1(func(_ context.Context, e *larkim.P2MessageReceiveV1) error {
		heard <- *e.Event.Message.Content
		return nil
	})
	client := larkws.NewClient(fake.AppID, AppSecret, larkws.WithDomain(fake.URL), larkws.WithEventHandler(events), larkws.WithLogLevel(larkcore.LogLevelError))
	var running sync.WaitGroup
	defer running.Wait()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	running.Go(func() { _ = client.Start(ctx) }) // it ends with ctx's error

	_, event := fake.Write(Incoming{From: "ou_a", Text: "hello"})
	select {
	case <-fake.Push(event):
	case <-ctx.Done():
		t.Fatal("the fake took no acknowledgement from the SDK")
	}
	if content := <-heard; !strings.Contains(content, "hello") {
		t.Errorf("the SDK heard %s", content)
	}
}
