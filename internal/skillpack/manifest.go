// Package skillpack reads skills as people publish them: a SKILL.md, and the folder, archive or repository
// around it. It fetches through outbound or git, runs nothing of a skill, and writes only to a temporary
// folder and where it is told to install.
package skillpack

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"

	"github.com/parley/parley/internal/base/text"
	"github.com/parley/parley/internal/document"
)

const (
	// ManifestName is the file that makes a folder a skill.
	ManifestName = "SKILL.md"
	// MaxTextBytes bounds a file that the model reads.
	MaxTextBytes = 1 << 20
	// maxDescriptionBytes holds the format's 1,024 characters in Chinese too.
	maxDescriptionBytes = 3 << 10
)

// A Manifest is what a SKILL.md says.
type Manifest struct {
	Name, Description string
	// OnRequest means that the model is not to choose the skill by itself.
	OnRequest bool
	Needs     Needs
	Body      string
}

// Needs are what a skill declares that it cannot work without.
type Needs struct {
	Programs words `yaml:"bins"`
	// AnyProgram is met by one of them.
	AnyProgram words `yaml:"anyBins"`
	Variables  words `yaml:"env"`
	// Systems are named as Node.js does: linux, darwin, win32.
	Systems words `yaml:"-"`
}

// words is a list, which people also write as one line.
type words []string

func (w *words) UnmarshalYAML(node *yaml.Node) error {
	for _, item := range append([]*yaml.Node{node}, node.Content...) {
		*w = append(*w, strings.Fields(strings.ReplaceAll(item.Value, ",", " "))...)
	}
	return nil
}

// String words the needs for an operator.
func (n Needs) String() string {
	all := slices.Concat(n.Programs, []string{strings.Join(n.AnyProgram, " or ")}, n.Variables, []string{strings.Join(n.Systems, " or ")})
	return strings.Join(slices.DeleteFunc(all, func(need string) bool { return need == "" }), ", ")
}

// header is the front matter. What Parley can do without is a node, so that an odd value spoils nothing.
type header struct {
	Name        string    `yaml:"name"`
	Description string    `yaml:"description"`
	WhenToUse   yaml.Node `yaml:"when_to_use"`
	OnRequest   yaml.Node `yaml:"disable-model-invocation"`
	Metadata    yaml.Node `yaml:"metadata"`
}

var (
	frontMatter = text.Pattern(`(?s)^\s*---[\pZ\t]*\n(.*?)\n---[\pZ\t]*(?:\n|$)`)
	notInSlug   = text.Pattern(`[^\pL\pN\pM_-]+`)
	// bareText is a value that people write unquoted although it has a colon or brackets.
	bareText = text.Pattern(`(?m)^(name:|description:|when_to_use:|argument-hint:|allowed-tools:|compatibility:|license:)[ \t]+([^"'|>\s].*)$`)
	// taggedText has a word such as #billing, which YAML would take for a comment.
	taggedText = text.Pattern(`(?m)^(description:|when_to_use:)[ \t]+([^"'|>\s].* #\S.*)$`)
)

// Slug is a skill's name as a folder.
func Slug(name string) string {
	return strings.Join(strings.Fields(notInSlug().ReplaceAllString(name, " ")), "-")
}

// Text returns a file's characters with plain line ends, if it is text.
func Text(data []byte) (content string, ok bool) {
	content, _, isText := text.FromBytes(data)
	return strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(content), isText && !document.IsFile(data)
}

// Parse reads the text of a SKILL.md. The name defaults to the folder's, and the description to the first paragraph.
func Parse(content, folder string) (m Manifest, err error) {
	found := frontMatter().FindStringSubmatch(content)
	if found == nil {
		return m, errors.New(ManifestName + " must start with name and description between two lines of ---")
	}
	var h header
	top := strings.ReplaceAll(found[1], "\u00a0", " ") // as copied from a web page
	top = taggedText().ReplaceAllString(top, "$1 >-\n  $2")
	if invalid := yaml.Unmarshal([]byte(top), &h); invalid != nil {
		quoted := bareText().ReplaceAllString(top, "$1 >-\n  $2")
		if err := yaml.Unmarshal([]byte(quoted), &h); err != nil {
			return m, fmt.Errorf("the top of %s is not valid YAML: %w", ManifestName, invalid)
		}
	}
	m.Body = strings.TrimSpace(content[len(found[0]):])
	opening, _, _ := strings.Cut(m.Body, "\n\n")
	m.Name = text.Line(cmp.Or(h.Name, folder), maxDescriptionBytes)
	m.Description = text.Line(cmp.Or(strings.TrimSpace(h.Description+" "+h.WhenToUse.Value), strings.TrimLeft(opening, "# ")), maxDescriptionBytes)
	_ = h.OnRequest.Decode(&m.OnRequest) // anything but true is false
	m.Needs = needsIn(&h.Metadata)
	if Slug(m.Name) == "" || utf8.RuneCountInString(m.Name) > 64 || m.Description == "" {
		return m, errors.New("it needs a name of at most 64 characters, with a letter or digit among them, and a description")
	}
	return m, nil
}

// needsIn reads OpenClaw's block, also as JSON in a string, and under the names that its
// earlier versions and forks give it.
// Metadata is free-form, so what has another shape declares nothing.
func needsIn(metadata *yaml.Node) Needs {
	type block struct {
		Requires Needs `yaml:"requires"`
		Systems  words `yaml:"os"`
	}
	var blocks map[string]block
	if metadata.Kind == yaml.ScalarNode {
		_ = yaml.Unmarshal([]byte(metadata.Value), &blocks)
	} else {
		_ = metadata.Decode(&blocks)
	}
	for _, key := range append([]string{"openclaw"}, slices.Sorted(maps.Keys(blocks))...) {
		needs := blocks[key].Requires
		needs.Systems = blocks[key].Systems
		if needs.String() != "" {
			return needs
		}
	}
	return Needs{}
}

// A Report is an installed skill as an operator sees it.
type Report struct {
	Name        string   `json:"name"`
	Description string   `json:"description"`
	Folder      string   `json:"folder"`
	Lacks       []string `json:"lacks,omitempty"`
}
