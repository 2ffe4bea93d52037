package mcpclient

import "testing"

func TestAValueIsTakenOutOfItsWrapping(t *testing.T) {
	for typed, want := range map[string]string{
		"abc=\r\n": "abc=", `"abc"`: "abc", "KEY=abc": "abc", "export KEY='abc'\n": "abc",
		"OTHER=abc": "OTHER=abc", `"abc`: `"abc`, `"`: `"`, `a"b"`: `a"b"`,
	} {
		if got := bareValue("KEY", typed); got != want {
			t.Errorf("%q gave %q, want %q", typed, got, want)
		}
	}
}
