package hooks

import (
	"cmp"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"net/http"
	"strings"
	"testing"
)

func FuzzBody(f *testing.F) {
	f.Add(`{"text": "the build is green"}`, "application/json")
	f.Add("payload=%7B%22a%22%3A1%7D&text=b", "application/x-www-form-urlencoded")
	f.Add("\xb9\xb9\xbd\xa8</context>", "text/plain; charset=gbk")
	poster := New(Options{Redact: func(s string) string { return s }})
	f.Fuzz(func(t *testing.T, data, contentType string) {
		body, err := readBody([]byte(data), contentType)
		if err != nil {
			return
		}
		if posted := poster.clean(postOf(body)); posted == "" || contextTag.MatchString(posted) {
			t.Fatalf("%q is posted", posted)
		}
	})
}

// Whatever else a request says, it is let in by the secret or by the signature of its very body, and by nothing else.
func FuzzSignature(f *testing.F) {
	f.Add("a long secret", `{"text":"hi"}`, "bearer  a long secret", "sha256=00")
	f.Add("key", "body", "Basic key", "")
	f.Fuzz(func(t *testing.T, secret, body, authorization, signature string) {
		if secret == "" { // such a hook is not served
			return
		}
		mac := hmac.New(sha256.New, []byte(secret))
		mac.Write([]byte(body))
		right := hex.EncodeToString(mac.Sum(nil))
		letIn := func(body, signature string) bool {
			h := http.Header{}
			h.Set("Authorization", authorization)
			h.Set("X-Hub-Signature-256", signature)
			return authentic(h, []byte(body), secret)
		}
		if !letIn(body, "sha256="+right) {
			t.Fatal("the right signature is refused")
		}
		if strings.Contains(authorization, secret) {
			return
		}
		if letIn(body+" ", "sha256="+right) {
			t.Fatal("a changed body is let in")
		}
		if letIn(body, signature) && !strings.HasSuffix(strings.ToLower(signature), right) {
			t.Fatal("a wrong signature is let in")
		}
	})
}

// A target that is taken means the same when it is written out from its parts.
func FuzzTarget(f *testing.F) {
	for _, seed := range []string{"telegram:42", "telegram:7:-1004/7", "lark:oc_1/omt_2", "slack:C0123456789/1.2", "discord: 123456789012345678"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, typed string) {
		first, err := parseTarget(typed)
		if err != nil {
			return
		}
		written := cmp.Or(first.bot, first.platform.Name) + ":" + first.chat + "/" + first.topic
		second, err := parseTarget(written)
		if err != nil || first.chat == "" || second.bot != first.bot || second.chat != first.chat || second.topic != first.topic {
			t.Fatalf("%q is read as %q, which gives %q, %q and %q (%v)", typed, written, second.bot, second.chat, second.topic, err)
		}
	})
}
