package discord

import "testing"

func TestABotWithNoRoleIsNotAddressedByAnEmptyOne(t *testing.T) {
	for _, event := range []string{`{"content":"<@&> x"}`, `{"content":"x","mention_roles":[""]}`} {
		if m, in := read(t, event, ""); in.Addressed || in.Text != m.Content {
			t.Errorf("%s became %+v", event, in)
		}
	}
}

func TestANullFieldOfAnEmbedIsPassedOver(t *testing.T) {
	if _, in := read(t, `{"embeds":[{"type":"rich","fields":[null,{"name":"a","value":"b"}]}]}`, ""); in.Text != "a: b" {
		t.Errorf("got %q", in.Text)
	}
}
