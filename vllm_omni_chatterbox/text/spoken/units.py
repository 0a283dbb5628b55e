"""How units and currencies are written, and what CLDR calls them."""

import re

from vllm_omni_chatterbox.text.spoken.grammar import table

UNITS = table(
    "nm length-nanometer; μm length-micrometer; mm length-millimeter; cm length-centimeter; dm length-decimeter;"
    "m length-meter; km length-kilometer; Km length-kilometer; KM length-kilometer; ft length-foot; yd length-yard;"
    "mi length-mile; cm² area-square-centimeter; m² area-square-meter; km² area-square-kilometer;"
    "cm2 area-square-centimeter; m2 area-square-meter; km2 area-square-kilometer; ㎡ area-square-meter;"
    "ft² area-square-foot; mi² area-square-mile; in² area-square-inch; cm³ volume-cubic-centimeter;"
    "m³ volume-cubic-meter; km³ volume-cubic-kilometer; cm3 volume-cubic-centimeter; m3 volume-cubic-meter;"
    "ft³ volume-cubic-foot; ml volume-milliliter; mL volume-milliliter; cl volume-centiliter; dl volume-deciliter;"
    "dL volume-deciliter; l volume-liter; L volume-liter; μg mass-microgram; mcg mass-microgram; mg mass-milligram;"
    "g mass-gram; kg mass-kilogram; Kg mass-kilogram; KG mass-kilogram; oz mass-ounce; lb mass-pound; lbs mass-pound;"
    "ns duration-nanosecond; μs duration-microsecond; ms duration-millisecond; s duration-second;"
    "sec duration-second; min duration-minute; h duration-hour; km/h speed-kilometer-per-hour;"
    "kmh speed-kilometer-per-hour; kph speed-kilometer-per-hour; mph speed-mile-per-hour; m/s speed-meter-per-second;"
    "m/s2 acceleration-meter-per-square-second; º angle-degree; ″ length-inch;"
    "m/s² acceleration-meter-per-square-second; ℃ temperature-celsius; ℉ temperature-fahrenheit;"
    "hz frequency-hertz; khz frequency-kilohertz; mhz frequency-megahertz; ghz frequency-gigahertz;"
    "kw power-kilowatt; gb digital-gigabyte; mi2 area-square-mile; ft2 area-square-foot;"
    "° angle-degree; Hz frequency-hertz; kHz frequency-kilohertz; MHz frequency-megahertz; GHz frequency-gigahertz;"
    "kB digital-kilobyte; KB digital-kilobyte; MB digital-megabyte; GB digital-gigabyte; TB digital-terabyte;"
    "PB digital-petabyte; kbit digital-kilobit; Mbit digital-megabit; Gbit digital-gigabit; W power-watt;"
    "mW power-milliwatt; kW power-kilowatt; MW power-megawatt; GW power-gigawatt; kWh energy-kilowatt-hour;"
    "kwh energy-kilowatt-hour; kcal energy-kilocalorie; kJ energy-kilojoule; V electric-volt;"
    "mA electric-milliampere; Ω electric-ohm; hPa pressure-hectopascal; kPa pressure-kilopascal;"
    "mbar pressure-millibar; mmHg pressure-millimeter-ofhg; ‰ concentr-permille; mmol/L concentr-millimole-per-liter;"
    "mmol/l concentr-millimole-per-liter"
) | {
    sign + gap + letter: f"temperature-{scale}"
    for scale in ("celsius", "fahrenheit")
    for sign in "°º"
    for gap in ("", " ")
    for letter in (scale[0], scale[0].upper())
}

CURRENCY_SIGNS = table(
    "$ $; US$ USD; C$ CAD; CA$ CAD; A$ AUD; AU$ AUD; NZ$ NZD; HK$ HKD; S$ SGD; NT$ TWD; MX$ MXN; R$ BRL; € EUR;"
    "£ GBP; ¥ ¥; JP¥ JPY; CN¥ CNY; RMB CNY; ₹ INR; Rs INR; Rs. INR; ₩ KRW; ₽ RUB; ₺ TRY; ₪ ILS; ₴ UAH; ₫ VND;"
    "₡ CRC; ฿ THB; ₱ PHP; ₦ NGN; zł PLN; ₧ ESP; ₲ PYG; ₸ KZT; Kč CZK; us$ USD; r$ BRL; RD$ DOP; S/ PEN; S/. PEN"
)
# Not TRY, ALL, COP, AWG or PHP, which more often mean something else. In lower case, so do more of them.
CURRENCY_SIGNS |= {
    code: code.upper()
    for code in re.split(
        " ",
        "USD EUR GBP JPY CNY INR KRW RUB CHF CAD AUD NZD HKD SGD TWD MXN BRL ARS CLP SEK NOK DKK PLN CZK HUF ZAR AED "
        "SAR ILS UAH THB IDR MYR VND NGN KES EGP UYU PYG GTQ HNL BGN PKR LKR "
        "usd eur gbp jpy cny krw chf nzd hkd sgd twd mxn brl clp dkk pln czk uyu gtq",
    )
}
