import pytest
from hypothesis import given
from hypothesis import strategies as st

from vllm_omni_chatterbox.text.spoken import spell_out

CASES = """
en | The balance is -$20. | The balance is minus twenty dollars.
en | $-20, (−5) | minus twenty dollars, (minus five)
en | Take .5 mg for $.99 | Take point five milligrams for ninety-nine cents
en | Take 2 500 mg tablets | Take two five hundred milligrams tablets
en | Wait 30s in the '90s, in her 30s | Wait thirty seconds in the nineties, in her thirties
en | >90% agreed | more than ninety percent agreed
en | 14:05:30 | fourteen oh five and thirty seconds
en | 250-1250 ml | two hundred fifty to one thousand two hundred fifty milliliters
en | 1250 calories in 1250 | one thousand two hundred fifty calories in twelve fifty
en | the 1,000th of 10 000 people | the one thousandth of ten thousand people
en | a 1:10 ratio, 16:9 | a one to ten ratio, sixteen to nine
en | Your code is 482913. | Your code is four eight two, nine one three.
en | PIN 1984, Order #48213 | PIN one nine eight four, Order number four eight two one three
en | ABC-12345, COVID-19 | ABC, one two three four five, COVID-nineteen
en | Call 911 | Call nine one one
en | +1 415 555 0132 | plus one, four one five, five five five, zero one three two
en | 2025-03-14 or 03/14/2025 | March fourteenth, twenty twenty-five or March fourteenth, twenty twenty-five
en | 03/04/2025 | three slash four slash twenty twenty-five
en | March 3, 3 March | March third, the third of March
en | 1914–1918, 9am-5pm | nineteen fourteen to nineteen eighteen, nine am to five pm
en | $5-10, $5-$10 million | five to ten dollars, five to ten million dollars
en | from 5 -3, 12/25, order 12345 | from five minus three, twelve slash twenty-five, order one two three four five
en | 20-5-1 | twenty dash five dash one
en | $1.5T, US$20, ¥500 | one point five trillion dollars, twenty US dollars, five hundred yen
en | $5/month, a $5 bill | five dollars per month, a five dollar bill
en | 21°C, 15 km/h, 3 m² | twenty-one degrees Celsius, fifteen kilometers per hour, three square meters
en | 5'11", 5m users | five feet eleven inches, five m users
en | 1/2 cup, 1 1/2, 2½, 4.5/5 | half a cup, one and a half, two and a half, four point five out of five
en | 1e-5 | one times ten to the power of minus five
en | Python 3.11, v2.10.3 | Python three point eleven, v two point ten point three
en | 192.168.1.100 | one nine two dot one six eight dot one dot one zero zero
en | j_smith42@example.com | j underscore smith four two at example dot com
en | example.com/help | example dot com slash help
en | CHAPTER IV, Henry VIII, the part I MIX | CHAPTER four, Henry the eighth, the part I MIX
de | 24.12.2026 | vierundzwanzigster Dezember zweitausendsechsundzwanzig
de | am 3. Oktober um 14:30 Uhr | am dritten Oktober um vierzehn Uhr dreißig
de | 1 Katze für 29,99 € | eine Katze für neunundzwanzig Euro neunundneunzig Cent
de | Es waren 3. Dann 2,5 Mio. € | Es waren drei. Dann zwei Komma fünf Millionen Euro
fr | le 1er mai à 14h30, 21 femmes | le premier mai à quatorze heures trente, vingt-et-une femmes
fr | 1 000 000 € au XIXe siècle | un million d'euros au dix-neuvième siècle
es | 21 años, 200 casas, 3.er piso | veintiún años, doscientas casas, tercer piso
es | 1 1/2 m | un metro y medio
pt | 2 casas, 1º de maio, R$ 2 | duas casas, primeiro de maio, dois reais
it | il 1° maggio, 1 casa, 30° | il primo maggio, una casa, trenta gradi
zh | 2025年2008年 | 二零二五年二零零八年
zh | 第2个有2个 | 第二个有两个
zh | 气温-3度，电话13800138000 | 气温负三度，电话一三八, 零零一三, 八零零零
ko | 3개, 3개월 | 세 개, 삼개월
ru | 2 книги, 2 стола | две книги, два стола
pl | 24.12.2026 | dwadzieścia cztery grudnia dwa tysiące dwadzieścia sześć
tr | %50 | yüzde elli
cs | -3,5 | minus tři čárka pět
xx | -$20 or 1.5 | -$20 or 1.5
"""


@pytest.mark.parametrize("case", CASES.strip().split("\n"))
def test_readings(case):
    language, text, words = case.split(" | ")
    assert spell_out(text, language) == words


PIECES = "0|1|2|12|30|2025|000|.|,|:|-|/| |$|€|%|°|º|er|th|s|h|m|km|e|x|½|March |IV|Chapter |am |#|+|'|年"


@given(
    st.lists(st.sampled_from(PIECES.split("|")), max_size=12).map("".join),
    st.sampled_from(["en", "de", "fr", "es", "pt", "it", "zh", "ja", "ko", "ru", "fi", "ar", "hu", "vi"]),
)
def test_any_mixture_of_figures_is_read(text, language):
    assert not any(map(str.isdecimal, spell_out(text, language)))
