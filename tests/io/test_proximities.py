import itertools

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from cvms.io import FileWarning, Format, read_counts, read_features, read_proximities

D = np.array(
    [
        [0, 2.5, 7, 4, 9],
        [2.5, 0, 3, 6.5, 8],
        [7, 3, 0, 1.5, 5],
        [4, 6.5, 1.5, 0, 2],
        [9, 8, 5, 2, 0],
    ]
)
NAMES = ("Ulm", "Bad Ems", "NA", "007", "Köln")
NUMBERS = ("434", "445", "465", "472", "490")
PARTS = {
    "square": lambda i, j: True,
    "square without diagonal": lambda i, j: i != j,
    "lower": lambda i, j: j <= i,
    "lower without diagonal": lambda i, j: j < i,
    "upper": lambda i, j: j >= i,
    "upper without diagonal": lambda i, j: j > i,
}


def typed(part, sides, labels, gaps, separator):
    """Type D as a person might; gaps are padded, cut at the line's end, or left out."""
    lines = []
    if "above" in sides:
        lines.append([""] * ("beside" in sides) + list(labels))
    for i, label in enumerate(labels):
        cells = [f"{D[i, j]:g}" if PARTS[part](i, j) else "" for j in range(len(D))]
        if separator == ";":
            cells = [cell.replace(".", ",") for cell in cells]
        if gaps == "left out":
            cells = list(filter(None, cells))
        elif gaps in ("NA", "-"):
            cells = [cell or gaps for cell in cells]
        lines.append([label] * ("beside" in sides) + cells)
    cut = separator if gaps == "cut" else ""
    return "\n".join(separator.join(line).rstrip(cut) for line in lines)


LAYOUTS = [
    (part, sides, labels, gaps)
    for part, (sides, labels), gaps in itertools.product(
        PARTS,
        [
            ("above and beside", NAMES),
            ("above and beside", NUMBERS),
            ("above", NAMES),
            ("beside", NAMES),
            ("nowhere", NAMES),
        ],
        ["padded", "cut", "left out", "NA", "-"],
    )
    if not (part.startswith("square") and gaps in ("cut", "left out"))
    and (part, labels) != ("square without diagonal", NUMBERS)
]


@pytest.mark.parametrize(("part", "sides", "labels", "gaps"), LAYOUTS, ids=str)
def test_every_layout_gives_the_same_matrix(save, part, sides, labels, gaps):
    for separator in ",;":
        data = read_proximities(save(typed(part, sides, labels, gaps, separator)))
        assert_array_equal(data.values, [D])
        assert data.labels == (None if sides == "nowhere" else labels)


@pytest.mark.parametrize(
    "text",
    [
        "a,b,c\na,0,1,2\nb,1,0,3\nc,2,3,0",  # no corner, as R writes it
        "town,a,b\nb,1\nc,2,3",
        "   a  b\nb  1\nc  2  3\n",  # as R prints it
        ",b,c\na,1,2\nb,,3",
        "town,A,B,C\na,0,1,2\nb,1,0,3\nc,2,3,0",
        "town,c,a,b\na,2,0,1\nb,3,1,0\nc,0,2,3",
        "c,b,a,town\n2,1,0,a\n3,0,,b\n0,,,c",
        "from,to,km\na,b,1\na,c,2\nb,c,3",
        "km,to,from\n1,a,b\n2,a,c\n3,b,c",
    ],
)
def test_other_habits(save, text):
    data = read_proximities(save(text))
    assert data.labels == ("a", "b", "c")
    assert_array_equal(data.values[0], [[0, 1, 2], [1, 0, 3], [2, 3, 0]])


def test_numbers_around_an_empty_diagonal_may_be_labels_or_values(save):
    path = save(
        typed("square without diagonal", "above and beside", NUMBERS, "padded", ",")
    )
    with pytest.raises(ValueError, match="header_line=1 for labels, or header_line=0"):
        read_proximities(path)
    assert read_proximities(path, format=Format(header_line=1)).labels == NUMBERS
    assert read_proximities(path, format=Format(header_line=0)).values.shape == (
        1,
        6,
        6,
    )


def test_totals_and_remarks_are_not_objects(save):
    path = save(",a,b,c,note\na,0,11,23,x\nb,11,0,31,y\nc,23,31,0,z\nΣ,34,42,54,w")
    with pytest.raises(ValueError, match=r"drop=\['note'\]"):
        read_proximities(path)
    with pytest.warns(FileWarning, match="row 'Σ' holds totals"):
        data = read_proximities(path, format=Format(drop=["note"]))
    assert data.labels == ("a", "b", "c")
    assert read_proximities(save(",All,b,c\nAll\nb,1\nc,2,3")).labels[0] == "All"


def test_a_title_is_not_a_label(save):
    with pytest.warns(FileWarning, match="'Distances' above it is left out"):
        data = read_proximities(save("Distances\n\na,0\nb,1,0\nc,2,3,0"))
    assert data.labels == ("a", "b", "c")


def test_zero_is_data_and_a_gap_is_missing(save):
    data = read_proximities(save(",a,b,c\na,0,0,?\nb,0,0,3\nc,NA,3,0"))
    assert_array_equal(data.values[0], [[0, 0, np.nan], [0, 0, 3], [np.nan, 3, 0]])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (",a,b,c\na,0,1,2\nb,1,0,far\nc,2,3,0", "line 3: 'far' in 'c'.*missing="),
        (",a,b,c\na,0,1,2\nb,1,3\nc,2,3,0", "line 3 has 3 fields"),
        (",a,b,c\na,0,1,2\nb,1,0,3\nb,2,3,0", "line 4: 'b' labels two rows"),
        (",a,b,c\na,0,1,2\nb,1,0,3", "Only one side has 'c'"),
        (",a,b,c\na,0,1,2\nb,1,0,3\nd,2,3,0", "data.csv: Object 'd'"),
        (";a;b\na;0;1.200\nb;1.200;0", "line 2: '1.200' in 'b' is ambiguous|line 3"),
        ("0,1,2\n0,4,5\n4,0,6\n5,6,0", "header_line=1"),
        ("eyes,fair,red,dark\nblue,3,2,1\nbrown,1,5,7", "input='counts'"),
        ("b,1\nc,2,3\nd,4,5,6", "one object has no label"),
        ("who,a,b,d,day\n1,x,y,2,mon\n1,x,z,3,tue", "columns="),
        ("a,b,d\nx,y,2\nx,,3\ny,z,1", "line 3: 'b' has no label"),
    ],
)
def test_unclear_matrices_are_refused(save, text, message):
    with pytest.raises(ValueError, match=message):
        read_proximities(save(text))


def test_an_edge_of_similarities_may_or_may_not_be_the_diagonal(save):
    with pytest.raises(ValueError, match="long edge"):
        read_proximities(save(".9\n.4,.8\n.1,.3,.7"), kind="similarity")
    data = read_proximities(save("1\n.5,1\n.25,.5,1"), kind="similarity")
    assert_array_equal(data.values[0, 0], [0, 0.5, 0.75])


def test_symmetrize(save):
    path = save(",a,b,c\na,0,1,2\nb,3,0,3\nc,2,3,0")
    with pytest.raises(ValueError, match="not symmetric"):
        read_proximities(path)
    assert read_proximities(path, symmetrize=True).values[0, 0, 1] == 2


def pairs(labels, subjects):
    rows = [
        (subject, labels[i], labels[j], D[i, j] * (k + 1))
        for k, subject in enumerate(subjects)
        for i, j in itertools.combinations(range(len(D)), 2)
    ]
    return pd.DataFrame(rows, columns=["who", "first", "second", "d"])


@pytest.mark.parametrize("order", list(itertools.permutations(range(4)))[::3])
def test_long_columns_in_any_order(save, order):
    table = pairs(NAMES, ["01", "02"]).iloc[:, list(order)]
    data = read_proximities(save(table.to_csv(index=False)))
    place = [data.labels.index(name) for name in NAMES]
    assert_array_equal(data.values[:, place][:, :, place], [D, 2 * D])
    assert data.subjects == ("01", "02")


def test_long_with_nothing_but_numbers(save):
    data = read_proximities(save(pairs("12345", "12").to_csv(index=False)))
    assert_array_equal(data.values, [D, 2 * D])


def test_long_without_names(save):
    path = save(pairs("12345", "12").to_csv(index=False, header=False))
    with pytest.raises(ValueError, match="header_line=0"):
        read_proximities(path)
    data = read_proximities(path, format=Format(header_line=0))
    assert_array_equal(data.values, [D, 2 * D])


def test_long_columns_can_be_named(save):
    path = save(pairs(NAMES, "xy").assign(seconds=3.5).to_csv(index=False))
    data = read_proximities(path, columns=["who", "first", "second", "D"])
    assert_array_equal(data.values, [D, 2 * D])


def test_a_file_for_each_subject_is_matched_by_label(save):
    frame = pd.DataFrame(D, NAMES, NAMES)
    shuffled = 2 * frame.iloc[::-1, ::-1].rename(index=str.upper, columns=str.upper)
    files = [save(frame.to_csv(), "ann.csv"), save(shuffled.to_csv(sep="\t"), "bo.tsv")]
    data = read_proximities(files)
    assert_array_equal(data.values, [D, 2 * D])
    assert (data.subjects, data.labels) == (("ann", "bo"), NAMES)
    with pytest.raises(ValueError, match="listed twice"):
        read_proximities([*files, files[0]])


def test_a_list_of_pairs_for_each_subject(save):
    files = [
        save(table.iloc[:, 1:].to_csv(index=False), f"{who}/ratings.csv")
        for who, table in pairs(NAMES, "xy").groupby("who")
    ]
    assert_array_equal(read_proximities(files).values, [D, 2 * D])


@pytest.mark.parametrize(
    "text",
    [
        "eyes,fair,dark\nblue,3,0\ndark,1,2",
        "fair,dark\nblue,3,0\ndark,1,2",
        "eyes,hair,n\nblue,fair,3\ndark,fair,1\ndark,dark,2",
        "eyes,hair\n" + "blue,fair\n" * 3 + "dark,fair\n" + "dark,dark\n" * 2,
    ],
)
def test_counts_in_any_layout(save, text):
    counts = read_counts(save(text))
    assert_array_equal(counts.values, [[3, 0], [1, 2]])
    assert (counts.rows, counts.columns) == (("blue", "dark"), ("fair", "dark"))


def test_counts_with_numbers_for_labels(save):
    counts = read_counts(save(",1990,2000\n20,3,0\n30,1,2"))
    assert counts.labels == ("20", "30", "1990", "2000")
    assert read_counts(save("3,0\n1,2")).values.tolist() == [[3, 0], [1, 2]]
    with pytest.raises(ValueError, match="whether 'yes' holds counts or labels"):
        read_counts(save("yes,no,maybe\n20,3,0\n30,1,2"))


def test_a_first_line_of_numbers_is_never_misread_in_silence(save):
    rest = "\nblue,5,9,1\ndark,6,8,2"
    years = read_counts(save("eyes,2020,2010,2000" + rest))
    assert years.labels == ("blue", "dark", "2020", "2010", "2000")
    path = save("grey,3,7,20" + rest)
    with pytest.raises(ValueError, match="could be labels or values"):
        read_counts(path)
    assert read_counts(path, format=Format(header_line=0)).values.sum() == 61
    assert read_counts(path, format=Format(header_line=1)).values.sum() == 31
    with pytest.raises(ValueError, match="could be labels or values"):
        read_counts(save("grey,3,20,7" + rest))


def test_two_neighbouring_numbers_are_labels_only_as_codes_or_years(save):
    rest = "\nblue,5,9\ndark,6,8"
    for labels in ("0", "1"), ("2", "1"), ("2019", "2020"):
        assert read_counts(save(",".join(["eyes", *labels]) + rest)).columns == labels
    with pytest.raises(ValueError, match="could be labels or values"):
        read_counts(save("grey,11,12" + rest))


@pytest.mark.parametrize("first", [0, 1])
def test_numbered_rows_follow_the_columns(save, first):
    frame = pd.DataFrame(D, range(first, first + 5), list("vwxyz"))
    data = read_proximities(save(frame.to_csv()))
    assert data.labels == tuple("vwxyz")
    assert_array_equal(data.values[0], D)


def test_a_column_of_ratings_is_not_taken_for_subjects(save):
    path = save("a,b,ann,bo\nx,y,1,2\nx,z,3,4\ny,z,5,6")
    with pytest.raises(ValueError, match="'ann' could hold subjects or values"):
        read_proximities(path)
    data = read_proximities(path, columns=["a", "b", "ann"])
    assert data.values[0, 2].tolist() == [3, 5, 0]


@pytest.mark.parametrize("name", ["id", "Sample ID", "object", "index", "Unnamed: 0"])
def test_an_id_is_not_a_feature(save, name):
    frame = read_features(save(f"{name},acid\n17,3\n900,2"))
    assert frame.to_dict() == {"acid": {"17": 3, "900": 2}}


def test_too_many_categories_are_refused_before_they_are_crossed(save):
    path = save("a,b\n" + "".join(f"r{i},c{i}\n" for i in range(10_001)))
    with pytest.raises(
        ValueError, match="10,001 by 10,001 categories and the limit is"
    ):
        read_counts(path)


def test_margins_are_not_categories(save):
    with pytest.warns(FileWarning, match="holds totals"):
        counts = read_counts(save(",a,b,All\nx,3,0,3\ny,1,2,3\nAll,4,2,6"))
    assert_array_equal(counts.values, [[3, 0], [1, 2]])


def test_features(save):
    frame = read_features(save(",w,h\n007,3,1\n008,2,4"))
    assert frame.to_dict("index") == {"007": {"w": 3, "h": 1}, "008": {"w": 2, "h": 4}}
    path = save("w,h,kind\n3,1,x\n2,4,x")
    with pytest.raises(ValueError, match=r"drop=\['kind'\]"):
        read_features(path)
    assert list(read_features(path, Format(drop=["kind"]))) == ["w", "h"]
    with pytest.raises(ValueError, match="line 3: 'h' has no value"):
        read_features(save("w,h\n3,1\n2,NA"))


@pytest.mark.parametrize(
    ("name", "kind", "shape"),
    [
        ("eurodist", "dissimilarity", (1, 21, 21)),
        ("helm_colours", "dissimilarity", (16, 10, 10)),
        ("heiser_meulman_table1", "dissimilarity", (1, 9, 9)),
        ("ekman_similarity", "similarity", (1, 14, 14)),
        ("wish_similarity", "similarity", (1, 12, 12)),
        ("morse_confusions", "similarity", (1, 36, 36)),
    ],
)
def test_real_files(shared, name, kind, shape):
    path = shared / "data" / "proximity" / f"{name}.csv"
    data = read_proximities(path, kind=kind, symmetrize=name.startswith("morse"))
    assert data.values.shape == shape
    assert len(data.labels) == shape[1]


def test_the_ages_of_individuals_are_not_added_up_as_counts(save):
    path = save("eyes,hair,age\nblue,red,31\nblue,red,22\ngrey,red,25\ngrey,fair,50")
    with pytest.raises(ValueError, match=r"'age' may not hold counts.*columns="):
        read_counts(path)
    assert read_counts(path, columns=["eyes", "hair"]).values.sum() == 4


def test_an_index_with_fractions_is_a_feature(save):
    assert list(read_features(save("index,size\n1.33,4\n1.52,7"))) == ["index", "size"]


def test_lists_in_several_files_spell_an_object_alike(save):
    ann = save("a,b,d\ntea,milk,1\ntea,soup,2\nmilk,soup,3", "ann.csv")
    bo = save("a,b,d\ntea,Milk,2\ntea,soup,4\nMilk,soup,6", "bo.csv")
    data = read_proximities([ann, bo])
    assert data.labels == ("tea", "milk", "soup")
    assert_array_equal(data.condensed(1), 2 * data.condensed(0))


def test_letters_in_a_list_keep_their_case(save):
    data = read_proximities(save(pairs("aAcbB", "x").to_csv(index=False)))
    assert data.labels == tuple("aAcbB")
    assert_array_equal(data.values, [D])


def test_a_subject_is_named_without_any_compression_s_extension(tmp_path):
    files = [tmp_path / "ann.csv.bz2", tmp_path / "bo.csv.gz"]
    for file in files:
        pd.DataFrame(D, [*"abcde"], [*"abcde"]).to_csv(file)
    assert read_proximities(files).subjects == ("ann", "bo")


def test_a_dash_in_sorts_is_no_pile_unless_it_faces_a_plus(save):
    path = save("drink,ann,bo\ntea,1,+\nmilk,-,-\nsoup,-,-\nbeer,1,+")
    data = read_proximities(path, kind="sorts")
    assert np.isnan(data.square(0)[1, 2])
    assert_array_equal(data.condensed(1), [1, 1, 0, 0, 1, 1])


def test_a_column_has_one_role(save):
    with pytest.raises(ValueError, match="names a column twice"):
        read_counts(save("a,b\nx,y\nz,w"), columns=["a", "A"])
