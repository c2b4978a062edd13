"""The page's Jinja template. Whatever is put into it is escaped."""

PAGE = """\
{% macro key(colour) %}<i class="key" style="background: {{ colour }}"></i>{% endmacro %}
{% macro named(network) %}
{{ key(network | colour) }}{{ network.number }} <bdi>{{ network.name }}</bdi>
{%- endmacro %}
{% macro place(network) %}
<bdi>{{ network.condition("Test data") }}</bdi>, <bdi>{{ network.condition("Split") }}</bdi> split
{%- endmacro %}
{% macro cell(spread, rivals) %}
{% set means = rivals | select | map(attribute="mean") | list %}
{% if not spread %}<td>-</td>
{% elif means[1:] and spread.mean == means | max %}<td><b>{{ spread }}</b></td>
{% else %}<td>{{ spread }}</td>
{% endif %}
{% endmacro %}
<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
  content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<title>Comparison of runs</title>
<style>
body { font: 15px/1.45 system-ui, sans-serif; color: #1c2128; background: #fff;
  max-width: 76rem; margin: 2rem auto; padding: 0 1rem; overflow-wrap: break-word }
h2 { margin-top: 2.2rem; border-bottom: 1px solid #d5d9de }
h3, h4 { margin: 1.2rem 0 .4rem }
p, figcaption { color: #4b535d }
.wide { overflow-x: auto }
table { border-collapse: collapse; font-size: .92em; font-variant-numeric: tabular-nums }
th, td { padding: .3rem .5rem; border-bottom: 1px solid #e4e7eb; text-align: right }
td { white-space: nowrap }
tbody th, th:first-child, .text, .words td, .words th { text-align: left; white-space: normal }
tbody th { font-weight: normal; min-width: 9rem; max-width: 24rem }
tbody + tbody { border-top: 2px solid #8b939d }
.flags, .differs { background: #fff3d1 }
.flags { padding: .6rem 1rem .6rem 2rem; border-left: 4px solid #c98a00 }
.key { display: inline-block; width: .75em; height: .75em; margin-right: .35em;
  outline: 1px solid #0003; print-color-adjust: exact }
.legend > span { display: inline-block; max-width: 100%; margin-right: 1rem }
.row { display: flex; flex-wrap: wrap; gap: .6rem; break-inside: avoid }
figure { margin: 0 0 .4rem; width: 14rem; font-size: .88em }
figure img { width: 100%; max-height: 20rem; object-fit: contain; display: block }
.charts figure { width: 24.5rem; max-width: 100%; font-size: 1em }
summary { cursor: pointer; margin: .4rem 0 }
</style>
</head>
<body>
<h1>Comparison of runs</h1>
{% if flags %}
<ul class="flags">{% for flag in flags %}<li>{{ flag }}</li>{% endfor %}</ul>
{% endif %}

<h2>Scores</h2>
<p>All but FPS are percentages. Seeds are pooled as mean ± SD.
The best on the same labels is bold.</p>
<div class="wide"><table>
<thead><tr><th>Network</th><th>Runs</th>
{% for heading in headings %}<th>{{ heading }}</th>{% endfor %}</tr></thead>
{% for rivals in test_sets %}
<tbody>
{% if test_sets[1:] %}
<tr><td class="text" colspan="{{ headings | length + 2 }}"><b>{{ place(rivals[0]) }}</b></td></tr>
{% endif %}
{% for network in rivals %}
<tr><th>{{ named(network) }}</th><td>{{ network.runs | length }}</td>
{% for heading in headings %}
{{ cell(network.score(heading), rivals | map("score", heading)) }}
{% endfor %}
</tr>
{% endfor %}
</tbody>
{% endfor %}
</table></div>

<h2>Conditions</h2>
<div class="wide"><table class="words">
<thead><tr><th>Network</th><th>Work dirs</th><th>Seeds</th>
{% for heading in differing %}<th>{{ heading }}</th>{% endfor %}</tr></thead>
<tbody>
{% for network in networks %}
<tr><th>{{ named(network) }}</th>
<td>{{ network.runs | join(", ", attribute="label") }}</td><td>{{ network.seeds }}</td>
{% for heading in differing %}<td class="differs">{{ network.condition(heading) }}</td>{% endfor %}
</tr>
{% endfor %}
</tbody>
</table></div>
<p class="legend">
{% for heading, value in networks[0].runs[0].conditions.items() if heading not in differing %}
{% if loop.first %}<span>The same for all:</span>{% endif %}
<span>{{ heading }} <b><bdi>{{ value }}</bdi></b></span>
{% endfor %}
</p>

<h2>Charts</h2>
<p class="legend">{% for network in networks %}<span>{{ named(network) }}</span> {% endfor %}</p>
<div class="row charts">
{% for title, address in charts.items() %}
<figure><figcaption>{{ title }}</figcaption><img alt="{{ title }}" src="{{ address }}"></figure>
{% endfor %}
</div>
<p>Bars are one SD. Each run has its own curve; losses of different kinds don't compare in height.
{% if without_log %}No loss was logged by {{ without_log | join(", ", attribute="label") }}.
{% endif %}</p>

<h2>Classes</h2>
{% for rivals in test_sets %}
{% if test_sets[1:] %}<h3>{{ place(rivals[0]) }}</h3>{% endif %}
{% for heading in class_headings %}
<details{% if loop.first %} open{% endif %}><summary>{{ heading }}</summary>
<div class="wide"><table>
<thead><tr><th>Class</th>
{% for network in rivals %}<th>{{ named(network) }}</th>{% endfor %}</tr></thead>
<tbody>
{% for name in rivals[0].classes %}
<tr><th>{{ name }}</th>
{% for network in rivals %}
{{ cell(network.class_score(name, heading), rivals | map("class_score", name, heading)) }}
{% endfor %}
</tr>
{% endfor %}
</tbody>
</table></div>
</details>
{% endfor %}
{% endfor %}

<h2>Wilcoxon signed-rank test</h2>
{% if unpaired %}
<p class="flags">Left out from here on: {{ unpaired | join(", ", attribute="name") }}. Not every run
has per-image results, or they are of different images. Run <code>mmseg-mamba test</code> again.</p>
{% endif %}
{% for pairing in pairings if pairing.duels %}
{% if loop.first %}
<p>Two-sided, on each image's
{% if class_name is none %}mean IoU over the classes labelled in it,
{% else %}IoU for <bdi>{{ class_name }}</bdi> where that is labelled,
{% endif %}
averaged over the seeds. Significant is a Holm-corrected p under {{ level }}. It says whether a lead
would hold on other images, if those are independent; not whether it would with other seeds.</p>
{% endif %}
<h3>{{ named(pairing.duels[0].first) }} on {{ place(pairing.networks[0]) }}</h3>
<div class="wide"><table>
<thead><tr><th>Against</th><th>Higher on</th><th>Lower on</th><th>Tied</th><th>Mean difference</th>
<th>W</th><th>p</th><th>p, Holm</th><th class="text">Result</th></tr></thead>
<tbody>
{% for duel in pairing.duels %}
<tr><th>{{ named(duel.second) }}</th>
<td>{{ duel.ranks.higher }}</td><td>{{ duel.ranks.lower }}</td><td>{{ duel.ranks.tied }}</td>
<td>{{ "%+.2f" % duel.ranks.mean_difference }}</td><td>{{ "%.10g" % duel.ranks.statistic }}</td>
<td>{{ "%.3g" % duel.ranks.p }}</td><td>{{ "%.3g" % duel.corrected_p }}</td>
<td class="text">{{ duel.verdict }}</td></tr>
{% endfor %}
</tbody>
</table></div>
{% else %}
<p>The test needs two networks with results for the same images.</p>
{% endfor %}

{% for pairing in pairings %}
{% set leader = pairing.networks[0] %}
<h2>Images of {{ place(leader) }}</h2>
<p>The best and worst for {{ named(leader) }}. Each network is shown by its first run, with the
image's mean IoU. White is ignored or missing.</p>
<p class="legend">
{% for name in leader.classes %}
{% if loop.first and loop.length == 2 %}<span><bdi>{{ name }}</bdi> is not tinted</span>
{% else %}
<span>{{ key("rgb(%s)" % pairing.palette[loop.index0] | join(",")) }}<bdi>{{ name }}</bdi></span>
{% endif %}
{% endfor %}
</p>
{% for kind, strips in pairing.strips | groupby("kind") %}
<h3>{{ kind | capitalize }}</h3>
{% for strip in strips %}
<div class="row">
<figure><img alt="Picture" src="{{ strip.photo | jpeg }}">
<figcaption><b>{{ strip.name }}</b></figcaption></figure>
<figure><img alt="Labels" src="{{ strip.labels | jpeg }}"><figcaption>Labels</figcaption></figure>
{% for network, picture, score in strip.predictions %}
<figure><img alt="Prediction" src="{{ picture | jpeg }}">
<figcaption>{{ named(network) }}: {{ "%.1f" % score }}</figcaption></figure>
{% endfor %}
</div>
{% endfor %}
{% endfor %}
{% endfor %}
</body>
</html>
"""
