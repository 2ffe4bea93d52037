package feishutest

import (
	"fmt"
	"maps"

	"github.com/larksuite/oapi-sdk-go/v3/event/dispatcher/callback"
	larkim "github.com/larksuite/oapi-sdk-go/v3/service/im/v1"
)

// CheckEvent refuses an event with a field that the SDK's type for it lacks, or
// has another type for. The fake checks each event that it makes.
func CheckEvent(envelope Fields) error {
	header, _ := envelope["header"].(Fields)
	switch header["event_type"] {
	case "im.message.receive_v1":
		return fits([]byte(toJSON(envelope)), larkim.P2MessageReceiveV1{})
	case "im.message.recalled_v1":
		return fits([]byte(toJSON(envelope)), larkim.P2MessageRecalledV1{})
	case "card.action.trigger":
		return fits([]byte(toJSON(envelope)), callback.CardActionTriggerEvent{})
	}
	return fmt.Errorf("the event type %v is not known", header["event_type"])
}

// shaped returns a reply of the fake's, which must fit the SDK's type for it.
func shaped(reply Fields, shape any) Fields {
	if err := fits([]byte(toJSON(reply)), shape); err != nil {
		panic(fmt.Sprintf("the fake's reply is not the SDK's %T: %v", shape, err))
	}
	return reply
}

// withoutEmpty drops the ids that do not apply, as Feishu does.
func withoutEmpty(fields Fields) Fields {
	maps.DeleteFunc(fields, func(_ string, value any) bool { return value == "" })
	return fields
}
