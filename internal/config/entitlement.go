package config

import "slices"

// An Entitlement says who may list, choose and use a model or an assistant:
// those with one of the roles, and those named. With neither, everyone may.
type Entitlement struct {
	Roles  []string `json:"roles" oneof:"owner member guest"`
	People []string `json:"people"`
}

// Admits reports whether it covers someone with that role, who goes by those names.
func (e Entitlement) Admits(role string, names []string) bool {
	return len(e.Roles)+len(e.People) == 0 || slices.Contains(e.Roles, role) ||
		slices.ContainsFunc(e.People, func(name string) bool { return slices.Contains(names, name) })
}

func (e Entitlement) respellPeople() {
	for i, name := range e.People {
		e.People[i] = PersonName(name)
	}
}
