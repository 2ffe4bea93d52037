package feishu

import (
	"context"
	"encoding/json"

	"github.com/larksuite/oapi-sdk-go/v3/event/dispatcher/callback"

	"github.com/parley/parley/connectors"
)

const clickEvent = "card.action.trigger"

// A buttonValue comes back with a click, which does not say where in a chat it was.
type buttonValue struct {
	Command string `json:"command"`
	Topic   string `json:"topic,omitempty"`
	Group   bool   `json:"group,omitempty"`
}

func (p *Platform) onClick(ctx context.Context, bot *connectors.Bot, body []byte) *callback.CardActionTriggerResponse {
	var e struct {
		Header struct {
			Tenant string `json:"tenant_key"`
		}
		Event struct {
			Operator struct {
				OpenID string `json:"open_id"`
				Tenant string `json:"tenant_key"`
			}
			Action  struct{ Value buttonValue }
			Context callback.Context
		}
	}
	_ = json.Unmarshal(body, &e) // a click that cannot be read has no command, and is refused
	who := e.Event.Operator
	value := e.Event.Action.Value
	name, _ := p.names.Get(who.OpenID)
	outcome, settled := bot.Press(ctx, connectors.Incoming{Chat: e.Event.Context.OpenChatID, Topic: value.Topic, Group: value.Group, Text: value.Command,
		User: who.OpenID, Name: name, Language: p.language(who.OpenID, ""), InTenant: who.Tenant != "" && who.Tenant == e.Header.Tenant})
	if !settled {
		return &callback.CardActionTriggerResponse{Toast: &callback.Toast{Type: "error", Content: outcome.Plain}}
	}
	return &callback.CardActionTriggerResponse{Card: &callback.Card{Type: "raw", Data: newCard(connectors.Post{Part: outcome}, false)}}
}
