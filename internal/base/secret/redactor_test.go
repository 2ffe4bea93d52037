package secret

import (
	"fmt"
	"testing"
)

func TestPinnedSecretsOutlastAFlood(t *testing.T) {
	var r Redactor
	r.Pin("agent.json", "an-old-key")
	r.Pin("agent.json", "the/model/key")
	if got := r.Redact("an-old-key"); got != Mask {
		t.Errorf("a key that was just replaced is shown as %q", got)
	}
	flood := make([]string, maxSecrets+1)
	for i := range flood {
		flood[i] = fmt.Sprintf("token-%05d", i)
	}
	r.Add(flood...)
	got := r.Redact("the/model/key the%2Fmodel%2Fkey " + flood[0] + " " + flood[maxSecrets])
	if want := Mask + " " + Mask + " " + flood[0] + " " + Mask; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
