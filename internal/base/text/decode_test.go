package text

import (
	"math/rand/v2"
	"strings"
	"testing"
	"unicode/utf8"

	"golang.org/x/text/encoding/htmlindex"
)

func encode(t *testing.T, label, s string) []byte {
	named, err := htmlindex.Get(label)
	if err != nil {
		t.Fatal(err)
	}
	data, err := named.NewEncoder().Bytes([]byte(s))
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func TestFromBytesReadsAndNamesLegacyEncodings(t *testing.T) {
	ascii := strings.Repeat("1,Smith,20\n", 5000)
	for label, samples := range map[string][]string{
		"windows-1252": {"Müller", "name,city\nMüller,Köln\n", "Name;Betrag\r\nMüller;12,50 €\r\n", "café au lait", "café", "“x” – y", "£5", "20°C",
			"MÜLLER,JÖRG", "Ångström,Øre,Þór", "informação,ações", "¿Qué año?", "élève,été,à Noël",
			ascii + "2,Müller,30\n"},
		"gb18030": {"你好", "hello 你好", "姓名,金额\n张三,100\n", "name,city\n王伟,深圳\n", "name\n张三\n", "今天下午三点开会，请大家准时参加。", "订单号,商品,数量\n1001,螺丝,250\n",
			"姓名,部门\n王喆,财务部\n刘堃,研发部\n", "id,item\n1,苹果\n2,香蕉\n", "北京", "备注：𠮷野家的发票已经收到", "會議記錄：請準時參加", ascii + "2,李四,30\n"},
		"big5":         {"姓名,城市\n張三,台北\n李四,高雄\n"},
		"shift_jis":    {"名前,住所\n山田さん,東京です\n"},
		"euc-kr":       {"이름,도시\n김철수,서울\n"},
		"windows-1251": {"Имя,Город\nИван,Москва\n"},
	} {
		for _, want := range samples {
			got, guessed, isText := FromBytes(encode(t, label, want))
			if got != want || guessed != label || !isText {
				t.Errorf("%q in %s: got %q as %q", Tail(want, 60), label, Tail(got, 60), guessed)
			}
		}
	}
}

func TestDecodeAsTakesCommonNames(t *testing.T) {
	for _, c := range []struct{ label, savedAs, want string }{
		{"CP1250", "windows-1250", "Łódź"}, {"latin-1", "windows-1252", "Größe"}, {"GBK", "gb18030", "𠮷测试"}, {"cp932", "shift_jis", "東京"},
	} {
		if got, err := DecodeAs(encode(t, c.savedAs, c.want), c.label); got != c.want || err != nil {
			t.Errorf("%s: got %q (%v)", c.label, got, err)
		}
	}
	if _, err := DecodeAs(nil, "ansi"); err == nil || !strings.Contains(err.Error(), `no encoding "ansi"`) {
		t.Errorf("an unknown name gave %v", err)
	}
}

func TestFromBytesLeavesUnicodeUnnamed(t *testing.T) {
	for saved, want := range map[string]string{
		"": "", "Müller": "Müller", "\ufeffMüller": "Müller", "\xff\xfeM\x00\xfc\x00": "Mü",
	} {
		if got, guessed, isText := FromBytes([]byte(saved)); got != want || guessed != "" || !isText {
			t.Errorf("%q: got %q as %q", saved, got, guessed)
		}
	}
}

func TestDecodeOpensUTF16WithOrWithoutAMark(t *testing.T) {
	const want = `{"name": "茶"}`
	for _, label := range []string{"utf-8", "utf-16le", "utf-16be"} {
		for _, mark := range []string{"", "\ufeff", "\ufeff\ufeff"} {
			if got := string(Decode(encode(t, label, mark+want))); got != want {
				t.Errorf("%s after %q: got %q", label, mark, got)
			}
		}
	}
	if got := string(Decode([]byte("// M\xfcller"))); got != "// M\xfcller" {
		t.Errorf("other bytes became %q", got)
	}
}

func TestFromBytesGivesUTF8OrNothing(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 200 {
		data := make([]byte, random.IntN(12))
		for i := range data {
			data[i] = byte(random.UintN(256))
		}
		if got, guessed, _ := FromBytes(data); !utf8.ValidString(got) {
			t.Errorf("%q became %q as %q", data, got, guessed)
		}
	}
}
