//go:build unix

package skillpack

import (
	"fmt"
	"os/exec"
	"strings"
	"testing"
)

func TestAGitHubPageChoosesItsBranchAndFolder(t *testing.T) {
	if _, err := exec.LookPath("git"); err != nil {
		t.Skip("git is not installed")
	}
	t.Setenv("HOME", t.TempDir())
	prepare := exec.Command("sh", "-ec", `save() { mkdir -p "$1"; touch "$1/SKILL.md"; git add .; git -c user.name=t -c user.email=t@example.com commit -qm a; }
		git init -q; git checkout -qb main; save skills/pdf; save "skills/天气 now"; git checkout -qb feature/x; save new`)
	prepare.Dir = t.TempDir()
	if out, err := prepare.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	const address = "https://github.com/o/r"
	for page, want := range map[string]string{
		"":                                  ".",
		"/tree/main":                        ".",
		"/tree/main/skills/pdf/":            "skills/pdf",
		"/tree/main/skills?tab=readme#top":  "skills",
		"/blob/main/skills/pdf/SKILL.md#L3": "skills/pdf",
		"/tree/feature/x/new":               "new",
		"/tree/main/new":                    `error: main has no folder "new"`,
		"/tree/gone/skills":                 "error: git could not clone it",

		"/tree/main/skills/%E5%A4%A9%E6%B0%94%20now": "skills/天气 now",
	} {
		repo := repositoryAt(address + page)
		if repo.address != address {
			t.Errorf("%s: the address is %s", page, repo.address)
		}
		repo.address = "file://" + prepare.Dir
		got, err := repo.clone(t.Context(), t.TempDir())
		if err != nil {
			got = fmt.Sprint("error: ", err)
		}
		if got != want && (err == nil || !strings.HasPrefix(got, want)) {
			t.Errorf("%s: got %s, want %s", page, got, want)
		}
	}
}
