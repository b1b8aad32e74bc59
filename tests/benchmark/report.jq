# Turns the array of samples that samples.sh wrote into Markdown tables, or into a chart.

def median: sort | (.[(length - 1) / 2 | floor] + .[length / 2 | floor]) / 2;

def with_commas: if length > 3 then (.[:-3] | with_commas) + "," + .[-3:] else . end;

# Three significant digits.
def shown:
    if . <= 0 then "0"
    else (2 - (log10 | floor)) as $places
        | if $places > 0 then (. * pow(10; $places) | round) / pow(10; $places) | tostring
          else (. / pow(10; -$places) | round) * pow(10; -$places) | tostring | with_commas end
    end;

# Like group_by, but in the order of first appearance.
def grouped(key): [to_entries | group_by(.value | key) | sort_by(.[0].key)[] | map(.value)];

def median_of(field): map(field | values) | if length > 0 then median else null end;

def summary:
    median_of(.value) as $value
    | {server: .[0].server, $value, cpu: median_of(.cpu), memory: (map(.memory) | max),
       spread: (map(.value) | 50 * (max - min) / $value)};

def rows:
    map(select(.server)) | grouped([.table, .row]) | map(
        (.[0] | {table, row, unit, target, cpu_target})
        + {ours: (map(select(.server == "Sluice")) | summary), peer: (map(select(.server != "Sluice")) | summary)}
        | .ratio = .ours.value / .peer.value
        | .met = (.ratio >= (.target // 0) and (.cpu_target == null or .ours.cpu / .peer.cpu <= .cpu_target)));

def line: "| " + join(" | ") + " |";
def header: line, (map("---") | line);
def verdict: if . then "met" else "**missed**" end;
def rate: "\(.value | shown) ±\(.spread | round)%";
def pair(field): [.ours, .peer | field | if . then shown else "-" end] | join(" / ");

def target:
    if .target == null then "none"
    else "\(.target)x\(if .cpu_target then " at \(.cpu_target)x the CPU" else "" end): \(.met | verdict)" end;

def comparison_table:
    .[0].peer.server as $peer | any(.ours.cpu) as $cpu | any(.ours.memory) as $memory
    | "### \(.[0].table)\n",
      (["Work", "Unit", "Sluice", $peer, "Ratio", "Target",
        (select($cpu) | "Server CPU, µs each: Sluice / \($peer)"),
        (select($memory) | "Peak MiB: Sluice / \($peer)")] | header),
      (.[] | [.row, .unit, (.ours | rate), (.peer | rate), "\(.ratio | shown)x", target,
              (select($cpu) | pair(.cpu)), (select($memory) | pair(.memory))] | line),
      "\nMedians, ± half the range of the samples.\n";

def bound:
    if .bound == null then "none"
    else "\(.side | sub("_"; " ")) \(.bound): "
        + (if .side == "at_most" then .value <= .bound else .value >= .bound end | verdict) end;

def figure_table:
    (["Figure", "Value", "Target"] | header), (.[] | [.row, "\(.value | shown) \(.unit)", bound] | line), "";

def tables:
    (rows | grouped(.table)[] | comparison_table), (map(select(.server | not)) | select(length > 0) | figure_table);

# One bar for each row whose target is not mere parity, on a logarithmic scale, with a mark at the target.
def chart:
    def x: 380 + 70 * ([log2, -1] | max | [., 5] | min) | round;
    def text($x; $y; $anchor): "<text x='\($x)' y='\($y)' text-anchor='\($anchor)'>\(@html)</text>";
    rows | map(select(.target != null and .target != 1)) | (length * 22 + 50) as $height
    | "<svg xmlns='http://www.w3.org/2000/svg' width='800' height='\($height)' font-family='sans-serif' font-size='12'>",
      "<rect width='100%' height='100%' fill='white'/>",
      ("Sluice as a multiple of its peer; a black mark is the target" | text(400; 16; "middle")),
      ((0.5, 1, 2, 4, 8, 16, 32) | x as $x
          | "<path d='M\($x) 26V\($height - 22)' stroke='#ccc'/>", ("\(.)x" | text($x; $height - 8; "middle"))),
      (to_entries[] | (.key * 22 + 30) as $y | .value
          | ("\(.row), against \(.peer.server)" | text(300; $y + 12; "end")),
            "<path d='M\(1 | x) \($y + 8)H\(.ratio | x)' stroke-width='14' stroke='\(if .met then "#2a7ab9" else "#d9822b" end)'/>",
            "<path d='M\(.target | x) \($y - 1)v18' stroke-width='2' stroke='black'/>",
            (([.ratio, .target, 1] | max | x + 6) as $x | "\(.ratio | shown)x" | text($x; $y + 12; "start"))),
      "</svg>";
