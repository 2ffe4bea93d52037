package words

import "testing"

func TestTheSignForSilenceIsKnownInAnyDress(t *testing.T) {
	for said, want := range map[string]bool{
		`"NO_REPLY"`: true, "NO_REPLY!": true, "**NO_REPLY**\n": true, "「NO_REPLY」。": true, `NO\_REPLY`: true, "`no_reply`": true,
		"No reply.": false, "NO_REPLY is the sign": false, "": false,
	} {
		if IsSilence(said) != want {
			t.Errorf("%q: got %v", said, !want)
		}
	}
}
