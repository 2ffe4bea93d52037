package store

import "testing"

func TestWhatIsKeptOfAReadFollowsEveryWrite(t *testing.T) {
	s, ctx := open(t, database(t, "")), t.Context()
	expect := func(person, zone string, notes int) {
		t.Helper()
		gotZone, err := s.Setting(ctx, ZoneKey(person))
		must(t, err)
		gotNotes, err := s.Notes(person).Newest(ctx, 5)
		must(t, err)
		if gotZone != zone || len(gotNotes) != notes {
			t.Errorf("%s has the zone %q and %d notes, want %q and %d", person, gotZone, len(gotNotes), zone, notes)
		}
	}
	expect("a", "", 0)
	must(t, s.SetSetting(ctx, ZoneKey("a"), "UTC"))
	expect("a", "UTC", 0)
	_, err := s.Notes("a").Add(ctx, Note{Text: "tea"})
	must(t, err)
	expect("a", "UTC", 1)
	expect("b", "", 0)
	must(t, s.MergePeople(ctx, "b", "a"))
	expect("b", "UTC", 1)
	_, err = s.ErasePerson(ctx, "b")
	must(t, err)
	expect("b", "", 0)
}
